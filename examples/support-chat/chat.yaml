# Each message is a run, and the customer is its thread.
fsm:
  name: chat
  initialState: reply
  policy:
    # A customer's messages take turns, but none waits behind a refund.
    concurrency: { key: "{{ run.thread }}", lend: true }
  states:
    reply: { call: aide, transitions: [{ toState: replied }] }
    replied: { terminal: true }
agents:
  - id: aide
    type: react
    model: { provider: openai, model: "${MODEL}", base_url: "${MODEL_URL}", api_key_env: MODEL_KEY }
    system_prompt: >-
      You help the customers of a kitchen shop. Look an order up before you speak of it.
      A clerk decides on each refund, so promise none until the tool has answered.
    memory: { last: 20 }
    retry: { attempts: 5 }
    tools:
      # The model neither sees nor chooses the customer.
      - name: orders
        type: agent
        agent: orders
        description: Lists the customer's orders.
        parameters: { type: object, properties: {} }
        with: { customer: "{{ run.thread }}" }
      - name: refund
        type: agent
        agent: refund
        with: { customer: "{{ run.thread }}" }
        needs_approval: true
  - { id: orders, type: command, command: [python3, tools.py, orders], format: jsonl, env: [SHOP_DB] }
  - { id: pay-back, type: command, command: [python3, tools.py, pay_back], format: jsonl, env: [SHOP_DB], retry: { attempts: 5 } }
  - { id: mail, type: command, command: [python3, tools.py, mail], format: jsonl, env: [SHOP_DB], retry: { attempts: 5 } }
---
fsm:
  name: refund
  description: Pays back all or part of an order, once.
  initialState: pay
  context:
    customer: { type: string, input: true, private: true }
    order: { type: string, input: true, description: The order's number. }
    cents: { type: int, input: true }
    # Only a refund that the shop has made is found, and no other that names the order.
    awaited: { type: string, index: true }
    payment: { type: json }
  triggers:
    - name: settled
      webhook: { verify: stripe, secretEnv: PAYMENT_SECRET }
      when: "message.type == 'refund.updated' && message.data.object.status == 'succeeded'"
      answer:
        where: { awaited: "{{ message.data.object.metadata.order }}" }
        set: { payment: "{{ message.data.object }}" }
  states:
    pay:
      call: pay-back
      input: { customer: "{{ context.customer }}", order: "{{ context.order }}", cents: "{{ context.cents }}" }
      transitions: [{ toState: settle }]
    settle:
      onEnter: [{ assign: { awaited: "{{ context.order }}" } }]
      requires: [{ name: payment, from: event }]
      transitions: [{ toState: settled }, { toState: overdue, after: 3d }]
    settled: { terminal: true, output: "The bank has paid back {{ context.payment.amount }} cents for order {{ context.order }}." }
    overdue: { terminal: true, output: "The refund is made, but the bank has not yet confirmed it." }
---
fsm:
  name: tell-clerk
  initialState: tell
  triggers:
    - name: asked
      event: { machine: chat, type: waiting }
      when: "message.waiting.exists(w, w.from == 'user')"
      start:
        input: { text: "{{ message.thread }} asks for a refund of order {{ message.waiting.filter(w, w.from == 'user').map(w, w.arguments.order).join(', ') }}" }
  states:
    tell: { call: mail, transitions: [{ toState: told }] }
    told: { terminal: true }
