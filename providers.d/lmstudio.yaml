# yaml-language-server: $schema=../schemas/provider.json
extends: _openai-chat
description: LM Studio's local server

vars:
  base_url:
    env: LMSTUDIO_ENDPOINT
    default: http://localhost:1234
    description: The server's address, with or without /v1
  api_key: { env: [LMSTUDIO_API_KEY, LM_API_TOKEN] }

http:
  url: "{{trim_end (trim_end vars.base_url '/') '/v1'}}/v1/chat/completions"

errors:
  INPUT_TOO_LARGE: { hint: "load the model with a larger context length, or shorten the task and its context" }
  UNAVAILABLE: { hint: "start the server with `lms server start`, or set LMSTUDIO_ENDPOINT to its address" }
  AUTH_FAILURE: { hint: set LMSTUDIO_API_KEY to a token from the server's settings }

tests:
  default-endpoint:
    given: { model: m, task: hi }
    expect: { url: "http://localhost:1234/v1/chat/completions", headers: { authorization: false } }
  endpoint-with-v1-and-a-slash:
    given: { model: m, task: hi, vars: { base_url: "http://box:1234/v1/" } }
    expect: { url: "http://box:1234/v1/chat/completions" }
  overflow-with-status-200:
    given: { model: m, task: hi }
    reply: '{"error":"The model is loaded with a context length of only 4096 tokens"}'
    expect: { error: INPUT_TOO_LARGE, message: 4096 tokens }
