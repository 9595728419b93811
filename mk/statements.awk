# One effect to a statement: reports each comma operator outside a `for` header, and each `?:` within another.
# It reads the text as written, so it also sees macros and every branch of an #if, and a macro that hides a `?:` does
# not count as one.
#
# Each open bracket is a level, of the kind "braces", "list" (arguments or parameters), "header" (of if, while or
# switch), "for" or "group". sketch[level] is the statement so far, a character for each token: `w` for a word, `t` for
# the word before a type's braces, `k` for a keyword before an expression, and the opening bracket for a whole pair.

function report(line, what) {
  if (!reported[FILENAME, line, what]++) print FILENAME ":" line ": " what
  status = 1
}

function end_expression() { in_choice[level] = holds_choice[level] = open_choices[level] = 0 }

function end_statement() {
  sketch[level] = ""
  comma_line[level] = 0
  end_expression()
}

function enter(new_kind) {
  kind[++level] = new_kind
  end_statement()
}

function is_declaration(text) { return text ~ /^w*t/ || text ~ /^w\(?\**w/ || text ~ /^w\**\([(\[]/ }

function is_in_for_header(    i) {
  for (i = level; i > 0 && kind[i] != "braces"; i--)
    if (kind[i] == "for") return 1
  return 0
}

function kind_of_parenthesis() {
  if (previous == "for") return "for"
  if (previous ~ /^(if|while|switch)$/) return "header"
  if (previous == "(" && before_previous == "__attribute__") return "list"
  if (previous == "," && is_macro_call[level]) return "list" # a list in parentheses, as one argument
  if (previous == ")" && closed_cast) return "group"
  return sketch[level] ~ /[w(\[]$/ ? "list" : "group"
}

function leave(bracket,    inner) {
  if (level <= floor) return
  inner = level--
  closed_cast = kind[inner] == "group" && (sketch[inner] ~ /^[wt]+\*+$/ || previous ~ /^(void|bool|int|float|double|.*_t)$/)
  if (kind[inner] == "header" || kind[inner] == "for") return end_statement()
  if (bracket == "{" && sketch[level] !~ /[=tk]/ && kind[level] == "braces") return end_statement()
  if (bracket == "{" && sketch[level] ~ /^[wt*]*w\($/ && kind[level] == "braces") return end_statement()
  sketch[level] = sketch[level] bracket
  if (holds_choice[inner] || held_choice[inner]) holds_choice[level] = 1
}

# Lists of values, enumerators and declarators have commas too, so in braces only the end of the statement tells.
function take_comma() {
  if (kind[level] == "group" || kind[level] == "header" || open_choices[level]) {
    if (!is_in_for_header()) report(FNR, "comma operator")
  } else if (kind[level] == "braces" && !comma_line[level]) {
    comma_line[level] = FNR
  }
  if (holds_choice[level]) held_choice[level] = 1
  if (!open_choices[level]) end_expression()
  sketch[level] = sketch[level] ","
}

function take_question_mark(    i, is_nested) {
  is_nested = holds_choice[level]
  for (i = level; i > floor; i--) is_nested += in_choice[i]
  if (is_nested) report(FNR, "nested ?:")
  in_choice[level] = holds_choice[level] = 1
  open_choices[level]++
  sketch[level] = sketch[level] "?"
}

function take(token) {
  if (token ~ /^[({\[]$/) {
    if (token == "(") enter(kind_of_parenthesis())
    else enter(token == "{" ? "braces" : "group")
    held_choice[level] = 0
    is_macro_call[level] = token == "(" && previous ~ /^[A-Z][A-Z0-9_]*$/
  } else if (token == ")") leave("(")
  else if (token == "]") leave("[")
  else if (token == "}") leave("{")
  else if (token == ",") take_comma()
  else if (token == "?") take_question_mark()
  else if (token == ";") {
    if (comma_line[level] && !is_declaration(sketch[level])) report(comma_line[level], "comma operator")
    end_statement()
  } else if (token == ":" && open_choices[level]) {
    open_choices[level]--
    sketch[level] = sketch[level] token
  } else if (token ~ /^(else|do)$/ || (token == ":" && sketch[level] ~ /^(w$|k)/)) end_statement()
  else if (token ~ /^(return|case)$/) sketch[level] = sketch[level] "k"
  else if (token ~ /^(struct|union|enum)$/) sketch[level] = sketch[level] "t"
  else if (token ~ /^[A-Za-z0-9_]/) sketch[level] = sketch[level] "w"
  else {
    if (token == "=" && !in_choice[level]) end_expression()
    sketch[level] = sketch[level] substr(token, 1, 1)
  }
  before_previous = previous
  previous = token
}

# A directive is read by itself, above the levels of the code around it.
function begin_directive() {
  enter("braces")
  floor = level
  enter("braces")
  previous = ""
  sub(/^ *# *define +[A-Za-z0-9_]+(\([^)]*\))?/, "", text)
}

FNR == 1 {
  level = floor = in_comment = 0
  enter("braces")
}

/^#ifdef __cplusplus/, /^#(else|endif)/ { next }

{
  text = $0
  if (!in_comment && !floor && text ~ /^ *#/) begin_directive()
  gsub(/ *## */, "", text)
  while (text != "") {
    if (in_comment) {
      if (!match(text, /\*\//)) break
      in_comment = 0
      text = substr(text, RSTART + 2)
      continue
    }
    sub(/^[ \t\\]+/, "", text)
    if (!match(text, /^([A-Za-z0-9_]+|"([^"\\]|\\.)*"|'([^'\\]|\\.)*'|\/[*\/]|[=!<>]=|.)/)) break
    token = substr(text, 1, RLENGTH)
    text = substr(text, RLENGTH + 1)
    if (token == "//") break
    if (token == "/*") in_comment = 1
    else take(token)
  }
  if (floor && !in_comment && $0 !~ /\\$/) {
    level = floor - 1
    floor = 0
  }
}

END { exit status }
