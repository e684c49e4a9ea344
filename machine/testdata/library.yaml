# Every kind of state and agent, with nothing for check to find.
x-patient: &patient { attempts: 4, backoff: 10m }

fsm:
  name: loan
  version: 1.10
  description: Borrows a book from another library.
  initialState: identify
  context:
    title:    { type: string, input: true }
    shelf:    { type: string, default: 0755 }
    card:     { type: int, default: 9007199254740993, private: true }
    rates:    { type: map, default: { daily: 1.0, since: 2030-01-02, code: 010, open: no } }
    isbn:     { type: string, description: "Thirteen digits" }
    lender:   { type: enum, values: [north, south] }
    accepted: { type: bool }
    returned: { type: bool }
    tags:     { type: list, schema: { type: array, items: { type: string } } }
    offers:   { type: list }
    notice:   { type: blob }
  agents:
    cataloguer: { canTransition: [identify] }
    north:      { canTransition: [survey, order] }
    south:      { canTransition: [survey, order] }
    labels:     { canTransition: [label] }
    courier:    { canTransition: [track] }
    recall:     { canTransition: [track] }
  functions: [audit, solvent]
  states:
    identify:
      description: "Find the ISBN of {{ context.title }}."
      requires:
        - { name: isbn, from: { agent: cataloguer } }
        - { name: tags, from: { agent: cataloguer }, required: false }
      transitions: [{ toState: survey }]
    survey:
      input: "{{ context.isbn }}"
      parallel:
        - { call: north, writes: [offers] }
        - { call: south, name: annex, writes: [offers], input: "annex {{ context.isbn }}" }
      join: any
      timeout: 0
      transitions: [{ toState: choose }]
    choose:
      requires:
        - { name: lender, from: user, label: "Which of {{ context.offers }}?" }
        - { name: accepted, from: user }
      transitions:
        - { toState: lapsed, after: 1d12h }
        - toState: order
          priority: 2
          guards: [context.accepted, { backend: function, expression: solvent }]
        - { toState: lapsed }
    order:
      call: "{{ context.lender }}"
      input: "{{ context.isbn }}"
      retry: { <<: *patient, attempts: 2 }
      hooks: { exit: audit }
      transitions: [{ toState: label }]
      onError:
        - toState: choose
          onTransition: [{ assign: { lender: "", accepted: null } }]
    label:
      forEach: context.tags
      call: labels
      input: "{{ index }}: {{ item }}"
      into: offers
      join: settled
      transitions: [{ toState: track }]
    track:
      call: courier
      loop: { until: "output == 'here' || iteration > 5", max: 9 }
      input: "{{ context.isbn }}"
      with: { depot: 007 }
      compensate: recall
      transitions: [{ toState: lent }]
    lent:
      onEnter: [{ emit: { type: on-loan, data: { isbn: "{{ context.isbn }}" } } }]
      requires: [{ name: returned, from: event }]
      transitions: [{ toState: closed }]
    closed: { terminal: true, output: "{{ visits.lent }}" }
    lapsed: { terminal: true, fail: "Nobody chose a lender" }
  policy: { maxVisits: 0, budget: { cost: 0.5 }, retention: 30d }
---
fsm:
  name: courier
  initialState: here
  context: { depot: { type: string, input: true } }
  states: { here: { terminal: true, output: here } }
agents:
  - id: cataloguer
    type: react
    model: { provider: openai, model: any, base_url: "https://models.example", api_key_env: SECRET_KEY, price: { input: 1, output: 2 } }
    system_prompt: A secret prompt.
    tools:
      - { name: look, type: command, command: [./secret-tool], parameters: { type: object } }
      - { name: shelves, type: mcp, url: "https://secret.example/mcp" }
      - { name: page, type: function, function: web.fetch }
    output_schema: { type: object, properties: { why: { type: string }, isbn: { type: string } } }
    memory: { type: kv, last: 5 }
    guardrails: { input: [{ deny: "(?i)secret" }], output: [{ check: "size(text) < 500" }] }
    budget: { cost: 0.1, steps: 4 }
    retry: { attempts: 3, max_backoff: 20s }
    timeout: 2m
  - { id: north, type: a2a, url: "https://secret.example/north" }
  - id: labels
    type: sequential
    sub_agents:
      - { id: done, type: command, command: [secret-program, 0755, ~, 1.10] }
      - north
      - north
      - id: polish
        type: loop
        max_iterations: 3
        until: "size(output) < 40"
        sub_agents:
          - { id: both, type: parallel, join: 2, sub_agents: [north, south] }
