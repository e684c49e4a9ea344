# A model reads the scan of an invoice. What it doubts, or what does not add up, goes to a reviewer.
fsm:
  name: invoice
  initialState: read
  context:
    customer: { type: string, input: true, index: true } # indexed, for `usage --by customer`
    scan:     { type: blob, input: true }
    supplier: { type: string }
    date:     { type: string }
    total:    { type: number }
    doubt:    { type: string }
    verdict:  { type: enum, values: [accept, reject] }
  policy:
    share: "{{ context.customer }}" # customers take turns at the model
  states:
    read:
      call: reader
      input: Read this invoice.
      attach: [scan]
      onExit:
        - assign: { supplier: "{{ data.supplier }}", date: "{{ data.date }}", total: "{{ data.total }}", doubt: "{{ data.doubt }}" }
      transitions:
        - { toState: review, guards: ["data.doubt != ''"] }
        - toState: review
          guards: ["math.abs(data.net + data.tax - data.total) >= 0.005"]
          onTransition: [{ assign: { doubt: "{{ data.net }} and tax of {{ data.tax }} do not make the total." } }]
        - { toState: done }
    review:
      requires:
        - { name: verdict, from: user, label: "{{ context.scan.name }}: {{ context.doubt }}" }
        # These have the model's values, which the reviewer may correct.
        - { name: supplier, from: user, required: false }
        - { name: date, from: user, required: false }
        - { name: total, from: user, required: false }
      transitions:
        - { toState: done, guards: ["context.verdict == 'accept'"] }
        - { toState: rejected }
    done:     { terminal: true }
    rejected: { terminal: true, fail: The reviewer has rejected the scan }

agents:
  - id: reader
    type: react
    system_prompt: >-
      You read scans of invoices. Copy what is printed, and correct no sum. If you had to guess
      anything, or the scan is no invoice, say so in `doubt`. Otherwise leave that empty.
    output_schema:
      type: object
      additionalProperties: false
      required: [supplier, date, net, tax, total, doubt]
      properties:
        supplier: { type: string }
        date:     { type: string, description: YYYY-MM-DD }
        net:      { type: number }
        tax:      { type: number }
        total:    { type: number }
        doubt:    { type: string }
    model:
      provider: openai
      model: "${MODEL:-small}"
      base_url: "${MODEL_URL}"
      api_key_env: MODEL_KEY
      price: { input: 1, output: 4 }
      fallback:
        - provider: openai
          model: "${SPARE_MODEL:-large}"
          base_url: "${MODEL_URL}"
          api_key_env: MODEL_KEY
          price: { input: 5, output: 20 }
    limit: { concurrency: 2 }
    timeout: 2m
    retry: { attempts: 3 }
