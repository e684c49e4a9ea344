# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Planner and executor: one agent lists steps, and another takes them one by one. A failed step brings a new plan.
# The preset `type: plan-execute` has one model play both parts.
x-model: &model { provider: anthropic }

fsm:
  name: research
  initialState: plan
  context:
    steps:    { type: list, schema: { items: { type: string }, maxItems: 8 }, description: What is still to do. }
    findings: { type: list }
    setbacks: { type: list }
  states:
    plan:
      description: "List the steps that would answer this, given the findings and setbacks so far: {{ input }}"
      onEnter: [{ assign: { steps: "" } }]
      requires: [{ name: steps, from: { agent: planner } }]
      transitions: [{ toState: execute }]
    execute:
      call: executor
      input: "{{ context.steps[0] }}\n\nFound so far: {{ context.findings }}"
      onExit:
        - append: { findings: "{{ output }}" }
        - assign: { steps: "{{ context.steps.slice(1, size(context.steps)) }}" }
      transitions:
        - { toState: answer, guards: ["size(context.steps) == 1"] }
        - { toState: execute }
      onError:
        - toState: plan
          guards: ["visits.plan < 3"]
          onTransition: [{ append: { setbacks: "{{ context.steps[0] }}: {{ error.message }}" } }]
        - toState: abandoned
    answer:
      call: writer
      input: "{{ input }}\n\n{{ context.findings.join('\\n') }}"
      transitions: [{ toState: done }]
    done:      { terminal: true }
    abandoned: { terminal: true, fail: "Three plans failed: {{ error.message }}" }

agents:
  - id: planner
    type: react
    model: *model
    system_prompt: Plan as few steps as will do. Each is one look-up on the web.
  - id: executor
    type: react
    model: *model
    system_prompt: Carry out this one step, and report what you found and where.
    tools: [{ name: fetch, type: function, function: web.fetch }]
    budget: { steps: 6 }
  - id: writer
    type: react
    model: *model
    system_prompt: Answer the question from the findings alone.
