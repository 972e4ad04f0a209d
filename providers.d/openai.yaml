# yaml-language-server: $schema=../schemas/provider.json
extends: _openai-chat
description: OpenAI's API, paid by the token
unset: [models, http.body.max_tokens]
thinking: { xhigh: xhigh, max: max }

models:
  gpt-6.3-astra: &always-thinks
    context: 272000
    max_output: 128000
    images: true
    thinking: { low: low, medium: medium, high: high, xhigh: xhigh, max: max }
  gpt-6.2-sol: *always-thinks
  gpt-6.1-terra: { context: 272000, max_output: 128000, images: true }
  gpt-6-luna: { context: 272000, max_output: 128000, images: true }
  "gpt-6*-{astra,sol}": *always-thinks
  "gpt-5.[2-5]*": { images: true, thinking: { off: none, low: low, medium: medium, high: high, xhigh: xhigh } }
  "{gpt-5,gpt-5-mini,gpt-5-nano}": { images: true, thinking: { minimal: minimal, low: low, medium: medium, high: high } }
  "gpt-4*": { images: true, thinking: {} }
  "*": { images: true }

vars:
  base_url: { env: OPENAI_BASE_URL, default: "https://api.openai.com/v1" }
  api_key: { env: OPENAI_API_KEY, optional: false, description: "From https://platform.openai.com/api-keys" }

http:
  body:
    max_completion_tokens: "{{sampling.max_tokens}}"

errors:
  AUTH_FAILURE: { hint: "set OPENAI_API_KEY to a key from https://platform.openai.com/api-keys" }
  UNAVAILABLE: { hint: "try again, and check OPENAI_BASE_URL if it is set" }

tests:
  limit-and-thinking:
    given: { model: gpt-6.2-sol, task: hi, thinking: off, sampling: { max_tokens: 50 } }
    expect:
      url: https://api.openai.com/v1/chat/completions
      body: { reasoning_effort: low, max_completion_tokens: 50, max_tokens: false }
  model-that-cannot-think:
    given: { model: gpt-4.1, task: hi, thinking: high }
    expect: { body: { reasoning_effort: false } }
  no-credit:
    given: { model: gpt-6-luna, task: hi }
    status: 429
    reply: '{"error":{"message":"You exceeded your current quota.","code":"insufficient_quota"}}'
    expect: { error: QUOTA_EXCEEDED }
  overflow:
    given: { model: gpt-6-luna, task: hi }
    status: 400
    reply: '{"error":{"message":"Input tokens exceed the configured limit.","code":"context_length_exceeded"}}'
    expect: { error: INPUT_TOO_LARGE }
