fsm:
  name: import
  initialState: load
  context:
    files:  { type: list, input: true }
    strict: { type: bool, input: true }
  states:
    load:
      forEach: context.files
      call: loader
      join: settled
      transitions: [{ toState: check }]
    check:
      parallel: [{ name: totals, call: loader, input: sums }, { name: links, call: loader, input: "{{ context.strict ? 'broken links' : 'links' }}" }]
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: trip
  initialState: book
  states:
    book: { call: screener, compensate: refunder, transitions: [{ toState: pay }] }
    pay: { call: ledger, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: sum
  initialState: done
  states:
    done: { terminal: true }
---
fsm:
  name: dossier
  initialState: gather
  context: { customer: { type: string, input: true } }
  policy: { concurrency: { key: "{{ context.customer }}", max: 1 } }
  states:
    gather: { call: survey, retry: { attempts: 2, backoff: 1ms }, transitions: [{ toState: done }] }
    done: { terminal: true }
