extends: _openai-chat
unset: [http.body.seed, rules.flat-error]
vars:
  base_url: { env: GATEWAY_URL, default: "https://gateway.invalid/v1" }
  api_key: { env: GATEWAY_KEY }
rules:
  usage: { usage: { cost_usd: "{{event.usage.price}}" } }
  stop: { when: { choice.finish_reason: [stop, finished] } }
errors:
  QUOTA_EXCEEDED: { when: { message: { contains: wallet is empty } } }
  RATE_LIMITED: { hint: the gateway allows ten requests a minute }

tests:
  own-finish-reason:
    given: { model: m, task: hi }
    reply: 'data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"finished"}],"usage":{"prompt_tokens":1,"price":2}}'
    expect: { output: Hi, usage: { input_tokens: 1, cost_usd: 2 } }
  own-wording:
    given: { model: m, task: hi }
    status: 400
    reply: '{"error":{"message":"Your wallet is empty"}}'
    expect: { error: QUOTA_EXCEEDED }
  own-wording-before-the-status:
    given: { model: m, task: hi }
    status: 429
    reply: '{"error":{"message":"Your wallet is empty"}}'
    expect: { error: QUOTA_EXCEEDED }
  inherited-error:
    given: { model: m, task: hi }
    reply: 'data: {"error":{"code":429,"message":"Slow down"}}'
    expect: { error: RATE_LIMITED }
