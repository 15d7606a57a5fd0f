# A workflow to sell under its own name, as a paid endpoint and an MCP tool.
#   pipeline workflows publish research examples/published-research.yaml
description: Answers a question from the best three pages of a search, and gives their URLs.
inputs:
  type: object
  properties:
    question: { type: string, minLength: 1, description: What you want to know. }
  required: [question]
  additionalProperties: false
example:
  question: What is x402?
markup: 5000 # 0.005 USDC, paid to the author for each task that completes
author: "0x2222222222222222222222222222222222222222" # put your own address here, or it is lost
workflow:
  steps:
    - id: found
      agent: search
      input: { query: "{{ payload.question }}", limit: 3 }
    - id: pages
      agent: scrape
      for_each: "{{ found.results }}"
      max_items: 3
      optional: true
      input: { url: "{{ item.url }}" }
    - id: answer
      agent: summarize
      input:
        prompt: |
          {{ payload.question }}
          {{ join(' ', pages[].text) }}
  output:
    summary: "{{ answer.summary }}"
    sources: "{{ pages[].url }}"
