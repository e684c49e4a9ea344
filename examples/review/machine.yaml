# yaml-language-server: $schema=../../schemas/definition.schema.json
#
# The machine says which fields each stage needs, and from whom. It does not say what the agents are:
# any file that defines tidier, reviewer, editor and typesetter can stand in for agents.yaml.
fsm:
  name: review
  description: Edits a text until a reviewer finds it plain, or the editor can do no more.
  initialState: receive
  context:
    maxWords: { type: int, input: true, default: 25, description: The most words that a sentence may have. }
    draft:    { type: string, description: The whole text as it now stands. }
    verdict:  { type: enum, values: [approve, rework] }
    notes:    { type: string, description: "What must change, one note a line." }
    rejected: { type: string, description: The draft that the notes are about. }
  states:
    receive:
      transitions:
        - { toState: tidy, guards: ['input.matches(r"[^\pZ\pC]")'] }
        - toState: blank

    # With no description, a state gives its agents the run's input.
    tidy:
      requires: [{ name: draft, from: { agent: tidier } }]
      transitions: [{ toState: review }]

    review:
      description: >-
        Approve the draft if it has no wordy phrase and no sentence of more than {{ context.maxWords }}
        words. Otherwise ask for rework, with notes.
      # A state asks nobody for a field that is present already.
      onEnter: [{ assign: { verdict: "", notes: "" } }]
      requires:
        - { name: verdict, from: { agent: reviewer } }
        - { name: notes, from: { agent: reviewer }, required: false }
      transitions:
        - { toState: typeset, guards: ["context.verdict == 'approve'"] }
        - { toState: rework, guards: ["context.draft != context.rejected", "visits.review < 8"] }
        - toState: typeset

    rework:
      description: Rewrite the rejected draft as the notes ask, and change nothing else.
      onEnter: [{ assign: { rejected: "{{ context.draft }}", draft: "" } }]
      requires: [{ name: draft, from: { agent: editor } }]
      transitions: [{ toState: review }]

    typeset:
      call: typesetter
      input: "{{ context.draft }}"
      transitions:
        - { toState: approved, guards: ["context.verdict == 'approve'"] }
        - toState: unresolved

    approved: { terminal: true }
    unresolved:
      terminal: true
      output: "{{ output }}\n\nLeft for the author:\n{{ context.notes }}"
    blank: { terminal: true, fail: There is no text to review }
