# What all the agents know about prose.

# is_prose must be given each line in turn. Code, headings, lists, quotations and tables are not
# prose, and no agent changes them.
function is_prose(line) {
	if (fence != "") {
		if (line ~ "^ *" fence) fence = ""
		return 0
	}
	if (match(line, /^ *(```+|~~~+)/)) {
		fence = substr(line, 1, RLENGTH)
		sub(/^ */, "", fence)
		return 0
	}
	return line != "" && line !~ /^([ \t]|\\t)/ && !is_markup(line)
}

function is_markup(line) {
	return line ~ /^([#>|<]|```|~~~|([-*+=_]+|[0-9]+[.)])( |$))/
}

# read_words fills word[1..n] and returns n. It sets quoted[i] for a word in quotation marks or
# backticks, and last[i] to the last word of the sentence that starts at i.
function read_words(line,    n, i, start, w, marks, inside) {
	n = split(line, word, " ")
	split("", quoted)
	split("", last)
	start = 1
	for (i = 1; i <= n; i++) {
		w = word[i]
		marks = gsub(/`|\\u0022|“|”/, "", w)
		if (inside || marks) quoted[i] = 1
		inside = (inside + marks) % 2
		if (i == n || w ~ /([.!?]|。|।|؟)[)'*_]*$/ && w !~ /^\(?([A-Za-z]\.)+$|^(Mr|Mrs|Ms|Dr|vs)\.$/) {
			last[start] = i
			start = i + 1
		}
	}
	return n
}

# A phrasebook is plain[wordy phrase]. learn adds to it.
function learn(wordy, better,    parts, n) {
	plain[wordy] = better
	n = split(wordy, parts, " ")
	if (n > longest[parts[1]]) longest[parts[1]] = n
}

# phrase_at returns how many words from word[i] on are a phrase of the phrasebook, or 0. It leaves
# the phrase in phrase, and the punctuation around it in before and after.
function phrase_at(i, n,    k, text, first) {
	before = word[i] ~ /^\(/ ? "(" : ""
	text = substr(word[i], length(before) + 1)
	# Only the first letter may be a capital: more of them make a name or a title.
	first = text = tolower(substr(text, 1, 1)) substr(text, 2)
	sub(/[.,;:!?)]+$/, "", first)
	if (!(first in longest)) return 0
	for (k = i; k <= n && k < i + longest[first] && !(k in quoted); k++) {
		if (k > i) text = text " " word[k]
		phrase = text
		sub(/[.,;:!?)]+$/, "", phrase)
		if (phrase in plain) {
			after = substr(text, length(phrase) + 1)
			return k - i + 1
		}
	}
	return 0
}

# length_note is the note about the sentence that starts at word[i].
function length_note(i,    k, opening) {
	opening = word[i]
	for (k = i + 1; k <= last[i] && k < i + 6; k++) opening = opening " " word[k]
	return "Split the sentence of " (last[i] - i + 1) " words that starts '" opening "'."
}
