# yaml-language-server: $schema=../schemas/provider.json
description: Anthropic's Messages API, paid by the token
output: sse
model_required: true
thinking: { low: low, medium: medium, high: high, xhigh: xhigh, max: max }

models:
  claude-opus-5-5: &current { context: 1000000, max_output: 128000, images: true }
  claude-sonnet-5-5: *current
  claude-haiku-5-5: *current
  claude-fable-5-2: *current
  "claude-*-4-6":
    { context: 1000000, max_output: 128000, images: true, thinking: { off: false, low: low, medium: medium, high: high, max: max } }
  # These take a budget of tokens in place of an effort.
  "claude-*-4-5*":
    { context: 200000, max_output: 64000, images: true, thinking: { off: false, minimal: 1024, low: 4096, medium: 16384, high: 32768 } }
  "claude-*": *current
  "*": { images: true }

vars:
  base_url: { env: ANTHROPIC_BASE_URL, default: "https://api.anthropic.com" }
  api_key: { env: ANTHROPIC_API_KEY, secret: true, description: "From https://platform.claude.com" }

http:
  url: "{{trim_end (trim_end vars.base_url '/') '/v1'}}/v1/messages"
  headers: { x-api-key: "{{vars.api_key}}", anthropic-version: "2023-06-01" }
  body:
    model: "{{model}}"
    stream: true
    max_tokens:
      when: sampling.max_tokens
      then: "{{sampling.max_tokens}}"
      else: { when: max_output, then: "{{max_output}}", else: 32000 }
    # Later models answer 400 to these two.
    temperature: { when: &samples { model: { contains: [-4-5, -4-6] }, thinking: false }, then: "{{sampling.temperature}}" }
    # They take one or the other.
    top_p: { when: *samples, then: { when: { sampling.temperature: false }, then: "{{sampling.top_p}}" } }
    stop_sequences: "{{sampling.stop}}"
    thinking:
      when: &adaptive { thinking: [low, medium, high, xhigh, max] }
      then: { type: adaptive, display: summarized }
      else: { when: thinking, then: { type: enabled, budget_tokens: "{{thinking}}" } }
    output_config:
      when: [*adaptive, output_schema]
      then:
        effort: { when: *adaptive, then: "{{thinking}}" }
        format: { when: output_schema, then: { type: json_schema, schema: "{{output_schema}}" } }
    system: "{{system}}"
    messages:
      - { each: history, as: turn, then: { role: "{{turn.role}}", content: "{{turn.text}}" } }
      - role: user
        content:
          - each: images
            as: image
            then:
              type: image
              source:
                when: image.base64
                then: { type: base64, media_type: "{{image.mime}}", data: "{{image.base64}}" }
                else: { type: url, url: "{{image.url}}" }
          - { type: text, text: "{{prompt}}" }

rules:
  delta: { when: { event.delta.type: text_delta }, delta: "{{event.delta.text}}" }
  reasoning: { when: { event.delta.type: thinking_delta }, reasoning: "{{event.delta.thinking}}" }
  input:
    when: { event.type: message_start }
    usage:
      input_tokens:
        - "{{event.message.usage.input_tokens}}"
        - "{{event.message.usage.cache_creation_input_tokens}}"
        - "{{event.message.usage.cache_read_input_tokens}}"
  output: { when: { event.type: message_delta }, usage_add: { output_tokens: "{{event.usage.output_tokens}}" } }
  stop: { when: { event.delta.stop_reason: [end_turn, stop_sequence] }, done: true }
  length:
    when: { event.delta.stop_reason: [max_tokens, model_context_window_exceeded] }
    cut: the model reached its output limit or filled its context
  refusal: { when: { event.delta.stop_reason: refusal }, fail: the model refused to answer }
  error: { when: event.error, fail: { when: event.error.message, then: "{{event.error.message}} ({{event.error.type}})", else: "{{event.error}}" } }

errors:
  INPUT_TOO_LARGE:
    when: { message: { contains: [prompt is too long, context limit, request_too_large] } }
    hint: shorten the task and its context, or choose a model with a larger context
  QUOTA_EXCEEDED:
    when: { message: { contains: [credit balance, usage limits, billing_error] } }
    hint: add credit at https://platform.claude.com, or use a subscription through the `claude` provider
  RATE_LIMITED:
    when: { message: { contains: (rate_limit_error) } }
    hint: wait and try again, or list a second target in a route
  UNAVAILABLE:
    when: { message: { contains: [(overloaded_error), (api_error)] } }
    hint: try again, and check ANTHROPIC_BASE_URL if it is set
  UNSUPPORTED:
    when: { message: { contains: output_config.format } }
    hint: "this API wants `additionalProperties: false` on every object of a schema, and no bounds on numbers or lengths"
  AUTH_FAILURE:
    hint: set ANTHROPIC_API_KEY to a key from https://platform.claude.com

tests:
  request:
    given:
      model: claude-opus-5-5
      task: And now?
      system: Be brief.
      thinking: xhigh
      history: [{ role: user, text: Hi }, { role: assistant, text: Hello }]
      images: ["data:image/png;base64,AAAA", "https://example.com/a.png"]
      sampling: { temperature: 0.5, stop: [END] }
      output_schema: { type: object }
      vars: { api_key: key }
    expect:
      url: https://api.anthropic.com/v1/messages
      headers: { x-api-key: key }
      body:
        system: Be brief.
        max_tokens: 128000
        temperature: false
        stop_sequences: [END]
        thinking: { type: adaptive }
        output_config: { effort: xhigh, format: { type: json_schema, schema: { type: object } } }
        messages:
          - { role: user, content: Hi }
          - { role: assistant, content: Hello }
          - role: user
            content:
              - { type: image, source: { type: base64, media_type: image/png, data: AAAA } }
              - { type: image, source: { type: url, url: "https://example.com/a.png" } }
              - { type: text, text: And now? }
  budget:
    given: { model: claude-haiku-4-5, task: hi, thinking: low }
    expect: { body: { thinking: { type: enabled, budget_tokens: 4096 }, output_config: false } }
  sampling:
    given: { model: claude-haiku-4-5, task: hi, sampling: { temperature: 0.5, max_tokens: 50 } }
    expect: { body: { temperature: 0.5, max_tokens: 50, thinking: false } }
  answer:
    given: { model: claude-opus-5-5, task: hi }
    reply: |
      event: message_start
      data: {"type":"message_start","message":{"usage":{"input_tokens":3,"cache_read_input_tokens":20,"output_tokens":1}}}

      event: content_block_delta
      data: {"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"A greeting."}}

      event: content_block_delta
      data: {"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"Hello"}}

      event: message_delta
      data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":7}}

      event: message_stop
      data: {"type":"message_stop"}
    expect: { output: Hello, reasoning: A greeting., usage: { input_tokens: 23, output_tokens: 7 } }
  length:
    given: { model: claude-opus-5-5, task: hi }
    reply: 'data: {"type":"message_delta","delta":{"stop_reason":"max_tokens"}}'
    expect: { error: INCOMPLETE, message: output limit }
  refusal:
    given: { model: claude-opus-5-5, task: hi }
    reply: 'data: {"type":"message_delta","delta":{"stop_reason":"refusal"}}'
    expect: { error: PROVIDER_ERROR, message: refused }
  overloaded-in-mid-stream:
    given: { model: claude-opus-5-5, task: hi }
    reply: 'data: {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}'
    expect: { error: UNAVAILABLE, message: Overloaded }
  overflow:
    given: { model: claude-opus-5-5, task: hi }
    status: 400
    reply: '{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long: 1000001 tokens > 1000000 maximum"}}'
    expect: { error: INPUT_TOO_LARGE }
