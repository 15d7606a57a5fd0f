# Search, read every result at once, and summarize them all in one prompt.
#   pipeline quote -f examples/research.yaml --mocks examples/research-mocks.yaml
#   pipeline run -f examples/research.yaml
workflow:
  steps:
    - id: found
      agent: search
      input: { query: "{{ payload.question }}", limit: 8 }
    - id: pages
      agent: scrape
      for_each: "{{ found.results }}"
      max_items: 8 # you pay for 8 up front, and those that aren't needed are refunded
      optional: true # a page that can't be read is left out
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
payload:
  question: What is x402?
