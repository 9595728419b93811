# Checks that includes point only down: callbacks > formats > ops > the executor's rooms > the public headers.
# Users of the library, which are the command, examples, benchmarks and plugins, see only the public headers.

BEGIN {
  split("include executor/base executor/tensor executor/op executor/graph executor/run executor/function" \
        " ops formats callbacks tests", names)
  for (i in names) level[names[i]] = i + 0
  level["cli"] = level["examples"] = level["bench"] = level["python"] = level["tests"]
  user = "^(cli|examples|bench|python|ops/(engine/onednn|text|image)|tests/.*/plugins)/"
}

function room(path) { return match(path, "^(executor/)?[^/]+") ? substr(path, 1, RLENGTH) : "" }

function refuse(rule) {
  printf "%s:%d: includes %s, but %s\n", FILENAME, FNR, header, rule
  status = 1
}

FNR == 1 && !(room(FILENAME) in level) {
  printf "%s lies in no room\n", FILENAME
  status = 1
}

/^[ \t]*#[ \t]*include[ \t]*["<]/ {
  split($0, parts, /["<>]/)
  header = parts[2]
  if (header ~ /(^|\/)\.\.\//) refuse("a header is named from the project's root")
  else if (!(room(header) in level)) next
  else if (match(FILENAME, user)) {
    if (index(header, substr(FILENAME, 1, RLENGTH)) != 1) refuse("it may use only the public headers")
  } else if (level[room(header)] > level[room(FILENAME)]) refuse(room(header) "/ lies above " room(FILENAME) "/")
}

END { exit status }
