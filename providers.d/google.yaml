# yaml-language-server: $schema=../schemas/provider.json
description: Google's Gemini API, paid by the token
output: sse
model_required: true
thinking: { low: LOW, medium: MEDIUM, high: HIGH }

models:
  gemini-pro-latest: &current { context: 1048576, max_output: 65536, images: true }
  gemini-flash-latest: *current
  gemini-3.8-flash: *current
  gemini-3.1-pro-preview: *current
  # These take a budget of tokens in place of a level.
  "gemini-2.5-pro*": { images: true, thinking: { minimal: 128, low: 2048, medium: 8192, high: 32768 } }
  "gemini-2.5-*": { images: true, thinking: { off: 0, minimal: 512, low: 2048, medium: 8192, high: 24576 } }
  "*": { images: true }

vars:
  base_url: { env: GOOGLE_GEMINI_BASE_URL, default: "https://generativelanguage.googleapis.com" }
  api_key: { env: GEMINI_API_KEY, secret: true, description: "From https://aistudio.google.com/apikey" }

http:
  url: "{{trim_end (trim_end vars.base_url '/') '/v1beta'}}/v1beta/models/{{url model}}:streamGenerateContent?alt=sse"
  headers: { x-goog-api-key: "{{vars.api_key}}" }
  body:
    systemInstruction: { when: system, then: { parts: [{ text: "{{system}}" }] } }
    contents:
      - each: history
        as: turn
        then:
          role: { when: { turn.role: assistant }, then: model, else: user }
          parts: [{ text: "{{turn.text}}" }]
      - role: user
        parts:
          - { each: images, as: image, then: { inlineData: { mimeType: "{{image.mime}}", data: "{{image.base64}}" } } }
          - { text: "{{prompt}}" }
    generationConfig:
      temperature: "{{sampling.temperature}}"
      topP: "{{sampling.top_p}}"
      maxOutputTokens: "{{sampling.max_tokens}}"
      stopSequences: "{{sampling.stop}}"
      seed: "{{sampling.seed}}"
      presencePenalty: "{{sampling.presence_penalty}}"
      frequencyPenalty: "{{sampling.frequency_penalty}}"
      responseMimeType: { when: output_schema, then: application/json }
      responseJsonSchema: "{{output_schema}}"
      thinkingConfig:
        when: { thinking: [LOW, MEDIUM, HIGH] }
        then: { includeThoughts: true, thinkingLevel: "{{thinking}}" }
        else:
          when: { thinking: 0 }
          then: { thinkingBudget: 0 }
          else: { when: thinking, then: { includeThoughts: true, thinkingBudget: "{{thinking}}" } }

rules:
  delta: { each: "event.candidates.[0].content.parts", as: part, when: { part.thought: false }, delta: "{{part.text}}" }
  reasoning: { each: "event.candidates.[0].content.parts", as: part, when: part.thought, reasoning: "{{part.text}}" }
  usage:
    when: event.usageMetadata
    usage:
      input_tokens: "{{event.usageMetadata.promptTokenCount}}"
      output_tokens: ["{{event.usageMetadata.candidatesTokenCount}}", "{{event.usageMetadata.thoughtsTokenCount}}"]
  stop: { each: event.candidates, as: candidate, when: { candidate.finishReason: STOP }, done: true }
  length:
    each: event.candidates
    as: candidate
    when: { candidate.finishReason: MAX_TOKENS }
    cut: the model reached its output limit
  halted:
    each: event.candidates
    as: candidate
    when: { candidate.finishReason: { not: [false, STOP, MAX_TOKENS] } }
    fail: "the answer was halted: {{candidate.finishReason}}"
  blocked:
    when: event.promptFeedback.blockReason
    fail: "the prompt was blocked: {{event.promptFeedback.blockReason}}"
  error: { when: event.error, fail: "{{event.error.message}} ({{event.error.status}})" }

errors:
  INPUT_TOO_LARGE:
    when: { message: { contains: exceeds the maximum number of tokens } }
    hint: shorten the task and its context, or choose a model with a larger context
  # A bad key comes with status 400.
  AUTH_FAILURE:
    when: { message: { contains: [API key not valid, API key expired] } }
    hint: set GEMINI_API_KEY to a key from https://aistudio.google.com/apikey
  RATE_LIMITED:
    when: { message: { contains: (RESOURCE_EXHAUSTED) } }
    hint: wait and try again, or raise the project's quota
  UNAVAILABLE:
    when: { message: { contains: [(UNAVAILABLE), (INTERNAL)] } }
    hint: try again, and check GOOGLE_GEMINI_BASE_URL if it is set

tests:
  request:
    given:
      model: gemini-3.8-flash
      task: And now?
      system: Be brief.
      thinking: max
      history: [{ role: user, text: Hi }, { role: assistant, text: Hello }]
      images: ["data:image/png;base64,AAAA"]
      sampling: { temperature: 0.5, max_tokens: 50 }
      output_schema: { type: object }
      vars: { api_key: key }
    expect:
      url: https://generativelanguage.googleapis.com/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse
      headers: { x-goog-api-key: key }
      body:
        systemInstruction: { parts: [{ text: Be brief. }] }
        contents:
          - { role: user, parts: [{ text: Hi }] }
          - { role: model, parts: [{ text: Hello }] }
          - { role: user, parts: [{ inlineData: { mimeType: image/png, data: AAAA } }, { text: And now? }] }
        generationConfig:
          temperature: 0.5
          maxOutputTokens: 50
          responseMimeType: application/json
          responseJsonSchema: { type: object }
          thinkingConfig: { thinkingLevel: HIGH }
  budget:
    given: { model: gemini-2.5-pro, task: hi, thinking: low }
    expect: { body: { generationConfig: { thinkingConfig: { thinkingBudget: 2048, thinkingLevel: false } } } }
  no-thinking:
    given: { model: gemini-2.5-flash, task: hi, thinking: off }
    expect: { body: { generationConfig: { thinkingConfig: { thinkingBudget: 0, includeThoughts: false } } } }
  answer:
    given: { model: gemini-3.8-flash, task: hi }
    reply: |
      data: {"candidates":[{"content":{"parts":[{"text":"A greeting.","thought":true},{"text":"Hel"}]}}]}

      data: {"candidates":[{"content":{"parts":[{"text":"lo"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":2,"thoughtsTokenCount":5}}
    expect: { output: Hello, reasoning: A greeting., usage: { input_tokens: 9, output_tokens: 7 } }
  length:
    given: { model: gemini-3.8-flash, task: hi }
    reply: 'data: {"candidates":[{"content":{"parts":[{"text":"Hel"}]},"finishReason":"MAX_TOKENS"}]}'
    expect: { error: INCOMPLETE, message: output limit, output: Hel }
  halted:
    given: { model: gemini-3.8-flash, task: hi }
    reply: 'data: {"candidates":[{"finishReason":"RECITATION"}]}'
    expect: { error: PROVIDER_ERROR, message: RECITATION }
  blocked:
    given: { model: gemini-3.8-flash, task: hi }
    reply: 'data: {"promptFeedback":{"blockReason":"SAFETY"}}'
    expect: { error: PROVIDER_ERROR, message: SAFETY }
  bad-key:
    given: { model: gemini-3.8-flash, task: hi }
    status: 400
    reply: |
      {
        "error": { "code": 400, "message": "API key not valid. Please pass a valid API key.", "status": "INVALID_ARGUMENT" }
      }
    expect: { error: AUTH_FAILURE }
  overflow:
    given: { model: gemini-3.8-flash, task: hi }
    status: 400
    reply: '{"error":{"code":400,"message":"The input token count exceeds the maximum number of tokens allowed (1048576).","status":"INVALID_ARGUMENT"}}'
    expect: { error: INPUT_TOO_LARGE }
