# For each company with no email, ask one finder and then another, and verify what was found.
#   pipeline run -f examples/find-emails.yaml --rows examples/companies.csv --budget 0.10 -o out.csv
workflow:
  steps:
    - id: found
      if: "{{ !payload.email }}"
      agent:
        - agent: finder-a
          input: { domain: "{{ payload.website }}" }
          output: { address: "{{ result.email }}", source: finder-a }
        - agent: finder-b
          input: { website: "{{ payload.website }}" }
          output: { address: "{{ result.hits[0].mail }}", source: finder-b }
      accept: "{{ output.address }}" # an answer with no address sends the row to the next finder
      optional: true # a row for which neither finds one still completes
    - id: check
      agent: verifier
      if: "{{ found != null }}"
      input: { email: "{{ found.address }}" }
  output:
    found_email: "{{ found.address }}"
    source: "{{ found.source }}"
    valid: "{{ check.valid }}"
