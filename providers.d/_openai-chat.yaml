# yaml-language-server: $schema=../schemas/provider.json
description: Any server that speaks OpenAI's Chat Completions
output: sse
models: { "*": { images: true } }
model_required: true
thinking: { off: none, low: low, medium: medium, high: high }

vars:
  base_url: { description: "The URL before /chat/completions, such as https://host/v1" }
  api_key: { secret: true, optional: true }

http:
  url: "{{trim_end vars.base_url '/'}}/chat/completions"
  headers:
    authorization: { when: vars.api_key, then: "Bearer {{vars.api_key}}" }
  body:
    model: "{{model}}"
    stream: true
    stream_options: { include_usage: true }
    reasoning_effort: "{{thinking}}"
    temperature: "{{sampling.temperature}}"
    top_p: "{{sampling.top_p}}"
    max_tokens: "{{sampling.max_tokens}}"
    stop: "{{sampling.stop}}"
    seed: "{{sampling.seed}}"
    presence_penalty: "{{sampling.presence_penalty}}"
    frequency_penalty: "{{sampling.frequency_penalty}}"
    # Not `strict`, which refuses any schema that has an optional field.
    response_format:
      when: output_schema
      then: { type: json_schema, json_schema: { name: answer, schema: "{{output_schema}}" } }
    messages:
      - { when: system, then: { role: system, content: "{{system}}" } }
      - { each: history, as: turn, then: { role: "{{turn.role}}", content: "{{turn.text}}" } }
      - role: user
        content:
          when: images
          then:
            - { type: text, text: "{{prompt}}" }
            - { each: images, as: image, then: { type: image_url, image_url: { url: "{{image.url}}" } } }
          else: "{{prompt}}"

rules:
  delta: { each: event.choices, as: choice, when: { "choice.delta.content.[0]": false }, delta: "{{choice.delta.content}}" }
  parts: { each: "event.choices.[0].delta.content", as: part, delta: "{{part.text}}" }
  # From a server that ignores `stream`.
  whole: { each: event.choices, as: choice, when: { choice.delta: false }, text: "{{choice.message.content}}" }
  # Servers differ in what they call it, and some send both.
  reasoning:
    each: event.choices
    as: choice
    reasoning:
      when: choice.delta.reasoning_content
      then: "{{choice.delta.reasoning_content}}"
      else: "{{choice.delta.reasoning}}"
  usage:
    when: event.usage
    usage:
      input_tokens: "{{event.usage.prompt_tokens}}"
      output_tokens: "{{event.usage.completion_tokens}}"
  stop: { each: event.choices, as: choice, when: { choice.finish_reason: [stop, eos] }, done: true }
  length:
    each: event.choices
    as: choice
    when: { choice.finish_reason: length }
    cut: the model reached its output limit or filled its context
  refusal:
    each: event.choices
    as: choice
    when: [choice.delta.refusal, { choice.finish_reason: content_filter }]
    delta: "{{choice.delta.refusal}}"
    fail: the model or a content filter refused to answer
  halted: { each: event.choices, as: choice, when: { choice.finish_reason: error }, fail: the answer ended in an error }
  flat-error: { when: { event.object: error }, fail: "{{event.message}} ({{event.code}})" }
  # In mid-stream the status is still 200, so only the code in the message can class the error.
  error:
    when: event.error
    fail:
      when: { event.error.message: true, event.error.code: true }
      then: "{{event.error.message}} ({{event.error.code}})"
      else: { when: event.error.message, then: "{{event.error.message}}", else: "{{event.error}}" }

errors:
  INPUT_TOO_LARGE:
    when: { message: { contains: [context length, context_length, context size, context window, prompt is too long] } }
    hint: shorten the task and its context, or choose a model with a larger context
  QUOTA_EXCEEDED:
    when: [{ status: 402 }, { message: { contains: [insufficient_quota, (402)] } }]
    hint: add credit to the account, or choose another provider
  RATE_LIMITED:
    when: { message: { contains: [rate_limit_exceeded, (429)] } }
    hint: wait and try again, or list a second target in a route
  UNAVAILABLE:
    when: { message: { contains: [(server_error), (502), (503)] } }
    hint: check the server's address and that it is running
  AUTH_FAILURE:
    hint: check the provider's API key

tests:
  request:
    given:
      model: m
      task: And now?
      system: Be brief.
      history: [{ role: user, text: Hi }, { role: assistant, text: Hello }]
      sampling: { temperature: 0.5, stop: [END] }
      output_schema: { type: object }
      vars: { api_key: key }
    expect:
      headers: { authorization: Bearer key }
      body:
        model: m
        temperature: 0.5
        stop: [END]
        top_p: false
        response_format: { type: json_schema, json_schema: { schema: { type: object } } }
        messages:
          - { role: system, content: Be brief. }
          - { role: user, content: Hi }
          - { role: assistant, content: Hello }
          - { role: user, content: And now? }
  image:
    given: { model: m, task: Look, images: ["https://example.com/a.png"] }
    expect:
      body:
        messages:
          - role: user
            content:
              - { type: text, text: Look }
              - { type: image_url, image_url: { url: "https://example.com/a.png" } }
  answer:
    given: { model: m, task: hi }
    reply: |
      : keep-alive

      data: {"choices":[{"delta":{"reasoning":"One. "}}]}

      data: {"choices":[{"delta":{"reasoning":"Two.","reasoning_content":"Two."}}]}

      data: {"choices":[{"delta":{"content":"Hello"},"finish_reason":"stop"}]}

      data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":4}}

      data: [DONE]
    expect: { output: Hello, reasoning: One. Two., usage: { input_tokens: 9, output_tokens: 4 } }
  length:
    given: { model: m, task: hi }
    reply: 'data: {"choices":[{"delta":{"content":"Hel"},"finish_reason":"length"}]}'
    expect: { error: INCOMPLETE, message: output limit, output: Hel }
  no-finish-reason:
    given: { model: m, task: hi }
    reply: |
      data: {"choices":[{"delta":{"content":"Hel"}}]}

      data: [DONE]
    expect: { error: INCOMPLETE, output: Hel }
  refusal:
    given: { model: m, task: hi }
    reply: 'data: {"choices":[{"delta":{"refusal":"No."},"finish_reason":"stop"}]}'
    expect: { error: PROVIDER_ERROR, message: refused, output: No. }
  error-in-mid-stream:
    given: { model: m, task: hi }
    reply: 'data: {"error":{"code":429,"message":"Slow down"},"choices":[{"finish_reason":"error"}]}'
    expect: { error: RATE_LIMITED, message: Slow down }
  error-as-plain-text:
    given: { model: m, task: hi }
    reply: '{"error":"Unexpected endpoint or method."}'
    expect: { error: PROVIDER_ERROR, message: Unexpected endpoint }
  not-streamed:
    given: { model: m, task: hi }
    reply: '{"choices":[{"message":{"content":"Hello"},"finish_reason":"stop"}]}'
    expect: { output: Hello }
  content-in-parts:
    given: { model: m, task: hi }
    reply: 'data: {"choices":[{"delta":{"content":[{"type":"thinking"},{"type":"text","text":"4"}]},"finish_reason":"stop"}]}'
    expect: { output: "4" }
  damaged-frame:
    given: { model: m, task: hi }
    reply: |
      data: {"choices":[{"delta":{"content":"Do not "},"logprobs":-Infinity}]}

      data: {"choices":[{"delta":{"content":"delete"},"finish_reason":"stop"}]}
    expect: { error: INVALID_OUTPUT, message: gap }
  flat-error:
    given: { model: m, task: hi }
    reply: 'data: {"object":"error","message":"Out of memory","code":500}'
    expect: { error: PROVIDER_ERROR, message: Out of memory }
  bare-error-then-stop:
    given: { model: m, task: hi }
    reply: |
      {"error":{"message":"Slow down","code":429}}
      data: {"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]}

      data: [DONE]
    expect: { error: RATE_LIMITED }
  error-event-then-stop:
    given: { model: m, task: hi }
    reply: |
      event: error
      data: The upstream broke

      data: {"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]}
    expect: { error: PROVIDER_ERROR, message: The upstream broke }
  error-field-then-stop:
    given: { model: m, task: hi }
    reply: |
      error: {"message":"No slot"}

      data: {"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]}
    expect: { error: PROVIDER_ERROR, message: No slot }
