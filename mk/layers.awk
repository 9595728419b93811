# Checks that includes point only down: callbacks > formats > ops > executor > the public headers.
# Users of the library, which are the command, examples, benchmarks and plugins, see only the public headers.

BEGIN {
  split("include executor ops formats callbacks tests", names)
  for (i in names) level[names[i]] = i + 0
  level["cli"] = level["examples"] = level["bench"] = level["tests"]
  user = "^(cli|examples|bench|ops/engine/onednn|tests/.*/plugins)/"
}

function top(path) { sub("/.*", "", path); return path }

function refuse(rule) {
  printf "%s:%d: includes %s, but %s\n", FILENAME, FNR, header, rule
  status = 1
}

/^[ \t]*#[ \t]*include[ \t]*["<]/ {
  split($0, parts, /["<>]/)
  header = parts[2]
  if (header ~ /(^|\/)\.\.\//) refuse("a header is named from the project's root")
  else if (!(top(header) in level)) next
  else if (match(FILENAME, user)) {
    if (index(header, substr(FILENAME, 1, RLENGTH)) != 1) refuse("it may use only the public headers")
  } else if (level[top(header)] > level[top(FILENAME)]) refuse(top(header) "/ lies above " top(FILENAME) "/")
}

END { exit status }
