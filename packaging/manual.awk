# Fills the man page (the second file) from `tilec --help` (the first), so that they cannot differ.
function escaped(text) {
    gsub(/-/, "\\-", text)
    gsub(/`/, "", text)
    return text
}

NR == FNR && /^[a-z]+:$/ { section = $0; next }
NR == FNR && /^  / {
    sub(/^ +/, "")
    gap = index($0, "  ")
    meaning = substr($0, gap)
    sub(/^ +/, "", meaning)
    if (gap) entries[section] = entries[section] ".TP\n.B " escaped(substr($0, 1, gap - 1)) "\n"
    entries[section] = entries[section] "\\&" escaped(meaning) "\n"
}
NR == FNR { next }

$0 == "@COMMANDS@" { printf "%s", entries["usage:"]; next }
$0 == "@OPTIONS@" { printf "%s", entries["options:"]; next }
{ sub(/@VERSION@/, version); print }
