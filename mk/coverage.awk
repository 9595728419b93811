# Sums gcov's listings by folder. A line that is compiled several times counts once, as reached if any copy was.
BEGIN { FS = ":" }

$3 == "Source" && $2 == 0 { file = $4; sub(/^\.\//, "", file); next }

file ~ /^(executor|ops|formats|callbacks|cli)\// && $1 ~ /^ *([0-9]+\*?|#####)$/ { reached[file ":" ($2 + 0)] += $1 !~ /#/ }

function count(folder, line) { lines[folder]++; hits[folder] += reached[line] > 0 }

function row(folder) { return sprintf("%-20s %7d %6.1f%%", folder, lines[folder], 100 * hits[folder] / lines[folder]) }

END {
  for (line in reached) {
    folder = line
    sub(/\/[^\/]*$/, "/", folder)
    count(folder, line)
    count("all", line)
    if (!reached[line]) print line | "sort -t: -k1,1 -k2n >" missed
  }
  if (!lines["all"]) exit 1
  printf "%-20s %7s %7s\n", "folder", "lines", "reached"
  fflush()
  for (folder in lines) if (folder != "all") print row(folder) | "sort"
  close("sort")
  print row("all")
}
