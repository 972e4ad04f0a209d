# yaml-language-server: $schema=../schemas/provider.json
extends: _openai-chat
description: OpenRouter, paid by the token
unset: [http.body.reasoning_effort, http.body.stream_options]
thinking: { minimal: minimal, xhigh: xhigh, max: max }
# The schema goes on to the model's host, so this is what the strict ones have in common.
native_schemas:
  require: [object_root, typed, closed_objects, plain_refs, no_recursion]
  keywords: [type, properties, required, additionalProperties, items, anyOf, enum, const, $ref, $defs, title, description]

vars:
  base_url: { env: OPENROUTER_BASE_URL, default: "https://openrouter.ai/api/v1" }
  api_key: { env: OPENROUTER_API_KEY, optional: false, description: "From https://openrouter.ai/keys" }

http:
  body:
    reasoning: { when: thinking, then: { effort: "{{thinking}}" } }
    # Else a host that lacks structured output drops the schema, and the model never sees it.
    provider: { when: output_schema, then: { require_parameters: true } }

rules:
  # With the user's own key for the model's host, `cost` is only OpenRouter's fee.
  usage:
    usage:
      cost_usd:
        - "{{event.usage.cost}}"
        - { when: event.usage.is_byok, then: "{{event.usage.cost_details.upstream_inference_cost}}" }
  # The message of such an error says only that the model's host returned one.
  error: { when: { event.error: true, event.error.metadata.raw: false } }
  host-error:
    when: event.error.metadata.raw
    fail: "{{event.error.message}} ({{event.error.code}}): {{event.error.metadata.raw}}"
  error-cause:
    cause:
      type:
        - "{{event.error.code}}"
        - "{{event.error.metadata.error_type}}"
        - "{{event.error.metadata.limit_source}}"
        - { when: event.error.metadata.limit_source, then: limit }
        - { when: [event.error.metadata.reasons, event.error.metadata.flagged_input], then: content_policy_violation }
      resets: "{{event.error.metadata.headers.X-RateLimit-Reset}}"

errors:
  AUTH_FAILURE:
    types: [authentication]
    hint: set OPENROUTER_API_KEY to a key from https://openrouter.ai/keys that may use this model
  QUOTA_EXCEEDED:
    types: [insufficient_quota, openrouter_free_tier_daily]
    # A key's spent budget comes with status 403.
    when:
      - { status: 403, type: { contains: limit } }
      - { status: 403, message: { contains: limit exceeded } }
      - { status: 429, message: { contains: insufficient_quota } }
    hint: add credit at https://openrouter.ai/credits, or raise the key's limit
  RATE_LIMITED: { types: [openrouter_in_flight_budget] }
  UNAVAILABLE:
    types: [provider_overloaded, provider_unavailable]
    hint: try again, or choose another model
  UNSUPPORTED:
    when: { status: [200, 400, 404], message: { contains: No endpoints found that } }
    hint: choose a model that supports what the request asks for, such as images or structured output
  # Moderation comes with status 403 too, and is no fault of the key.
  PROVIDER_ERROR:
    types: [content_policy_violation, refusal]
    when: { status: 403, message: { contains: [moderation, flagged] } }

tests:
  thinking:
    given: { model: qwen/qwen3-coder, task: hi, thinking: xhigh }
    expect:
      url: https://openrouter.ai/api/v1/chat/completions
      body: { model: qwen/qwen3-coder, reasoning: { effort: xhigh }, reasoning_effort: false }
  cost:
    given: { model: m, task: hi }
    reply: |
      : OPENROUTER PROCESSING

      data: {"choices":[{"delta":{"content":"Hello"},"finish_reason":"stop"}]}

      data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":1,"cost":0.25}}
    expect: { output: Hello, usage: { input_tokens: 9, cost_usd: 0.25 } }
  no-credit:
    given: { model: m, task: hi }
    status: 402
    reply: '{"error":{"code":402,"message":"Insufficient credits"}}'
    expect: { error: QUOTA_EXCEEDED, message: Insufficient credits }
  host-error:
    given: { model: m, task: hi }
    status: 400
    reply: '{"error":{"code":400,"message":"Provider returned error","metadata":{"raw":"prompt is too long"}}}'
    expect: { error: INPUT_TOO_LARGE, message: prompt is too long }
  highest-level:
    given: { model: m, task: hi, thinking: max }
    expect: { body: { reasoning: { effort: max } } }
  schema-that-some-hosts-refuse:
    given: { model: m, task: hi, output_schema: { type: object } }
    expect: { body: { response_format: false, provider: false } }
  schema-that-all-hosts-take:
    given: { model: m, task: hi, output_schema: { type: object, properties: { a: { type: string } }, additionalProperties: false } }
    expect: { body: { response_format: { type: json_schema }, provider: { require_parameters: true } } }
  cost-with-an-own-key:
    given: { model: m, task: hi }
    reply: 'data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}],"usage":{"cost":0.25,"is_byok":true,"cost_details":{"upstream_inference_cost":5}}}'
    expect: { usage: { cost_usd: 5.25 } }
  cost-counted-once:
    given: { model: m, task: hi }
    reply: 'data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}],"usage":{"cost":0.25,"is_byok":false,"cost_details":{"upstream_inference_cost":0.25}}}'
    expect: { usage: { cost_usd: 0.25 } }
  moderation:
    given: { model: m, task: hi }
    status: 403
    reply: '{"error":{"code":403,"message":"Not allowed","metadata":{"reasons":["violence"],"flagged_input":"hi"}}}'
    expect: { error: PROVIDER_ERROR, message: Not allowed }
  spent-budget:
    given: { model: m, task: hi }
    status: 403
    reply: '{"error":{"code":403,"message":"Not allowed","metadata":{"limit_source":"a_budget"}}}'
    expect: { error: QUOTA_EXCEEDED }
  spent-key:
    given: { model: m, task: hi }
    status: 403
    reply: '{"error":{"code":403,"message":"Key limit exceeded (total limit)"}}'
    expect: { error: QUOTA_EXCEEDED }
  too-much-at-once:
    given: { model: m, task: hi }
    status: 402
    reply: '{"error":{"code":402,"message":"Wait","metadata":{"limit_source":"openrouter_in_flight_budget"}}}'
    expect: { error: RATE_LIMITED }
  free-requests-used-up:
    given: { model: m, task: hi }
    status: 429
    reply: '{"error":{"code":429,"message":"Rate limit exceeded","metadata":{"limit_source":"openrouter_free_tier_daily","headers":{"X-RateLimit-Reset":"1000000000000"}}}}'
    expect: { error: QUOTA_EXCEEDED }
  host-down-in-mid-stream:
    given: { model: m, task: hi }
    reply: 'data: {"error":{"code":529,"message":"Busy"},"choices":[{"finish_reason":"error"}]}'
    expect: { error: UNAVAILABLE, message: Busy }
  overflow-in-mid-stream:
    given: { model: m, task: hi }
    reply: 'data: {"error":{"code":400,"message":"Too much","metadata":{"error_type":"context_length_exceeded"}},"choices":[]}'
    expect: { error: INPUT_TOO_LARGE }
