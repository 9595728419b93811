import doctest
import re

from conftest import BUILD, ROOT


def test_the_examples_print_what_the_page_shows(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").symlink_to(BUILD)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/python.md").read_text()
    assert "```python" not in page, "only pycon blocks are run"
    examples = doctest.DocTestParser().get_doctest(re.sub(r"(?m)^```.*", "", page), {}, "python.md", None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert tried and not failed
