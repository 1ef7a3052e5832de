name: refund-returns
steps:
  - id: plan
    run: mkdir -p out && python3 scripts/plan.py >out/plan.json && cat out/plan.json
  - id: review
    approval: Refund these?
    stdin: $plan.json
  - id: pay
    run: python3 scripts/pay.py out/plan.json
    when: $review.approved
