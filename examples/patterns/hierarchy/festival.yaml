# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Hierarchy: a director briefs two departments. Each is a machine of its own, whose head splits the brief among a crew.
x-model: &model { provider: anthropic }

fsm:
  name: festival
  initialState: brief
  context:
    music: { type: string, description: The brief for the music department. }
    site:  { type: string, description: The brief for the site department. }
  states:
    brief:
      requires:
        - { name: music, from: { agent: director } }
        - { name: site, from: { agent: director } }
      transitions: [{ toState: delegate }]
    delegate:
      parallel:
        - { name: music, call: department, input: "{{ context.music }}", with: { field: music } }
        - { name: site, call: department, input: "{{ context.site }}", with: { field: site } }
      transitions: [{ toState: planned }]
      onError: [{ toState: stalled }]
    planned: { terminal: true }
    stalled: { terminal: true, fail: "A department gave up: {{ error.message }}" }

agents:
  - id: director
    type: react
    model: *model
    system_prompt: You direct a small festival. Give each department a brief that stands on its own.
---
x-model: &model { provider: anthropic }

fsm:
  name: department
  initialState: divide
  context:
    field: { type: string, input: true }
    jobs:  { type: list, schema: { items: { type: string }, maxItems: 5 } }
  states:
    divide:
      description: "You head the {{ context.field }} department. Split this brief into jobs: {{ input }}"
      requires: [{ name: jobs, from: { agent: head } }]
      transitions: [{ toState: work }]
    work:
      forEach: context.jobs
      call: crew
      transitions: [{ toState: report }]
    report: { terminal: true, output: "## {{ context.field }}\n{{ output }}" }

agents:
  - id: head
    type: react
    model: *model
    system_prompt: Make each job small enough for one person, and complete in itself.
  - id: crew
    type: react
    model: *model
    system_prompt: Plan this job in three sentences, with a cost.
