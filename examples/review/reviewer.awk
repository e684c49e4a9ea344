# Notes each phrase of phrases.txt that the draft has. Once there are none, it notes each sentence
# that is still too long. A draft with no notes is approved.
END {
	while ((getline entry < "phrases.txt") > 0) {
		sub(/[ \t\r]+$/, "", entry)
		if (split(entry, pair, / *= */) == 2) learn(pair[1], pair[2])
	}
	limit = field("maxWords")
	count = lines_of("draft", draft)
	for (l = 1; l <= count; l++) {
		if (!is_prose(draft[l])) continue
		n = read_words(draft[l])
		for (i = 1; i <= n; i++) {
			if (phrase_at(i, n)) note("wording", "Write '" plain[phrase] "' for '" phrase "'.")
			if (i in last && last[i] - i + 1 > limit) note("length", length_note(i))
		}
	}

	kind = total["wording"] ? "wording" : "length"
	printf "{\"set\":{\"verdict\":\"%s\",\"notes\":\"", (total[kind] ? "rework" : "approve")
	for (i = 1; i <= total[kind]; i++) printf "%s%s", (i > 1 ? "\\n" : ""), notes[kind, i]
	print "\"}}"
}

function note(kind, text) {
	if (!seen[text]++) notes[kind, ++total[kind]] = text
}
