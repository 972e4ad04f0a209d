# yaml-language-server: $schema=../schemas/provider.json
extends: _openai-chat
description: OpenRouter, paid by the token
unset: [http.body.reasoning_effort, http.body.stream_options]
thinking: { minimal: minimal, xhigh: xhigh }

vars:
  base_url: { env: OPENROUTER_BASE_URL, default: "https://openrouter.ai/api/v1" }
  api_key: { env: OPENROUTER_API_KEY, optional: false, description: "From https://openrouter.ai/keys" }

http:
  body:
    reasoning: { when: thinking, then: { effort: "{{thinking}}" } }
    # Else a host that lacks structured output drops the schema, and the model never sees it.
    provider: { when: output_schema, then: { require_parameters: true } }

rules:
  usage: { usage: { cost_usd: "{{event.usage.cost}}" } }
  # The message of such an error says only that the model's host returned one.
  error: { when: { event.error: true, event.error.metadata.raw: false } }
  host-error:
    when: event.error.metadata.raw
    fail: "{{event.error.message}} ({{event.error.code}}): {{event.error.metadata.raw}}"

errors:
  AUTH_FAILURE: { hint: "set OPENROUTER_API_KEY to a key from https://openrouter.ai/keys" }
  QUOTA_EXCEEDED: { hint: "add credit at https://openrouter.ai/credits" }
  UNAVAILABLE: { hint: "try again, or choose another model" }
  UNSUPPORTED:
    when: { message: { contains: No endpoints found that } }
    hint: choose a model that supports what the request asks for, such as images or structured output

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
