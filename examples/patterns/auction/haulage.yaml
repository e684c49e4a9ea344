# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Auction: every carrier is asked for a price, bidding closes after a minute, and the cheapest gets the load.
x-model: &model { provider: anthropic }
x-bid: &bid { type: object, properties: { price: { type: number } }, required: [price] }

fsm:
  name: haulage
  initialState: tender
  context:
    reserve: { type: number, input: true, default: 500, private: true }
    bids:    { type: list, private: true }
  states:
    tender:
      parallel: [{ call: van }, { call: lorry }, { call: barge }]
      join: settled
      onExit:
        - assign:
            bids: >-
              {{ data.filter(r, has(r.data) && r.data.price <= context.reserve)
                     .map(r, {'carrier': r.name, 'price': double(r.data.price)})
                     .sortBy(bid, bid.price) }}
      transitions:
        - { toState: compare }
        - { toState: compare, after: 1m }
    compare:
      transitions:
        - { toState: awarded, guards: ["has(context.bids)"] }
        - { toState: unsold }
    awarded:
      terminal: true
      onEnter: [{ emit: { type: awarded, data: "{{ context.bids[0] }}" } }]
      output: "{{ context.bids[0].carrier }}, for {{ context.bids[0].price }}"
    unsold: { terminal: true, fail: No bid met the reserve }

agents:
  - id: van
    type: react
    model: *model
    system_prompt: Price this load for a van, at 1.10 a kilometre for each tonne begun.
    output_schema: *bid
  - id: lorry
    type: react
    model: *model
    system_prompt: Price this load for a lorry, at 150 and then 1.60 a kilometre.
    output_schema: *bid
  - id: barge
    type: react
    model: *model
    system_prompt: Price this load for a barge, at 300 and then 0.40 a kilometre.
    output_schema: *bid
