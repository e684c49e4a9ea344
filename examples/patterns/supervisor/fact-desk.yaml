# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Supervisor: one agent decides who works next, and sees each result. The input is a claim to check.
# The preset `type: supervisor` does the same in one entry; written out, the rules are yours to change.
x-model: &model { provider: anthropic }

fsm:
  name: fact-desk
  initialState: direct
  context:
    next:    { type: enum, values: [archivist, statistician, nobody] }
    message: { type: string, description: "The task for whoever is next or, with nobody, your ruling." }
    reports: { type: list }
  agents:
    chief:        { canTransition: [direct] }
    archivist:    { canTransition: [work] }
    statistician: { canTransition: [work] }
  states:
    direct:
      description: "Read the reports so far. Hand out one more task, or rule on this claim: {{ input }}"
      onEnter: [{ assign: { next: "", message: "" } }]
      requires:
        - { name: next, from: { agent: chief } }
        - { name: message, from: { agent: chief } }
      transitions:
        - { toState: ruled, guards: ["context.next == 'nobody'"] }
        - { toState: work, guards: ["visits.work < 6"] }
        - { toState: undecided }
    work:
      call: "{{ context.next }}"
      input: "{{ context.message }}"
      transitions:
        - toState: direct
          onTransition: [{ append: { reports: "{{ context.next }}: {{ output }}" } }]
      onError:
        - toState: direct
          onTransition: [{ append: { reports: "{{ context.next }} failed: {{ error.message }}" } }]
    ruled:     { terminal: true, output: "{{ context.message }}" }
    undecided: { terminal: true, fail: Six tasks did not settle the claim }

agents:
  - id: chief
    type: react
    model: *model
    system_prompt: You run a fact-checking desk. The archivist finds sources, and the statistician checks figures.
  - id: archivist
    type: react
    model: *model
    system_prompt: Find the first source of what you are asked about, and quote it.
    tools: [{ name: fetch, type: function, function: web.fetch }]
  - id: statistician
    type: react
    model: *model
    system_prompt: Check the figures that you are given, and show your working.
