# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Blackboard: specialists share the context and never call each other. What the board lacks decides who goes next.
# The input is an alert, with the log lines around it.
x-model: &model { provider: anthropic }

fsm:
  name: outage
  initialState: look
  context:
    clues:    { type: list, description: "Facts from the logs, one an item." }
    theory:   { type: string, description: One cause that would explain every clue. }
    holds:    { type: bool, description: Whether the theory survives the clues. }
    ruledOut: { type: list }
  states:
    look:
      transitions:
        - { toState: solved, guards: ["has(context.holds) && context.holds"] }
        - { toState: stuck, guards: ["visits.look > 12"] }
        - { toState: observe, guards: ["!has(context.clues)"] }
        - { toState: theorise, guards: ["!has(context.theory)"] }
        - { toState: challenge }
    observe:
      call: log-reader
      input: "{{ input }}"
      writes: [clues]
      transitions: [{ toState: look }]
    theorise:
      call: diagnostician
      input: Explain the clues.
      writes: [theory]
      transitions: [{ toState: look }]
    challenge:
      call: sceptic
      input: "{{ context.theory }}"
      writes: [holds, clues]
      transitions:
        - toState: look
          guards: ["has(context.holds) && !context.holds"]
          onTransition:
            - append: { ruledOut: "{{ context.theory }}" }
            - assign: { theory: "", holds: "" }
        - toState: look
    solved: { terminal: true, output: "{{ context.theory }}" }
    stuck:  { terminal: true, fail: "No cause was found. Ruled out: {{ context.ruledOut }}" }

agents:
  - id: log-reader
    type: react
    model: *model
    system_prompt: Write down what the logs show, and no guesses.
  - id: diagnostician
    type: react
    model: *model
    system_prompt: Offer the simplest theory that is not ruled out.
  - id: sceptic
    type: react
    model: *model
    system_prompt: Try to refute the theory from the logs. Add any clue that the others missed.
