# Exported by lobster-nb (format 1, checksum 7ffbdc4afab5). Edit the cell, not this file.
# Tested by returns.scenarios.yaml.
steps:
  - id: plan
    run: python3 shop/plan.py
  - id: review
    approval: Refund these orders?
    stdin: $plan.json
  - id: pay
    run: python3 shop/pay.py
    when: $review.approved
