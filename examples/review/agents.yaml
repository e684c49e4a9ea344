# yaml-language-server: $schema=../../schemas/definition.schema.json
#
# LC_ALL=C has every awk read bytes, so that they all give the same result.
agents:
  - id: tidier
    type: command
    description: Cleans up the spacing of the input, and puts each paragraph on one line.
    command: [env, LC_ALL=C, awk, -f, prose.awk, -f, tidier.awk]

  - id: reviewer
    type: command
    description: Notes wordy phrases and long sentences.
    command: [env, LC_ALL=C, awk, -f, prose.awk, -f, call.awk, -f, reviewer.awk]
    format: json

  - id: editor
    type: command
    description: Carries out the reviewer's notes.
    command: [env, LC_ALL=C, awk, -f, prose.awk, -f, call.awk, -f, editor.awk]
    format: json

  - id: typesetter
    type: command
    description: Wraps the input's paragraphs at 72 characters.
    command: [env, LC_ALL=C, awk, -v, width=72, -f, prose.awk, -f, typesetter.awk]
