# yaml-language-server: $schema=../../schemas/provider.json
# An HTTP API. One that speaks OpenAI's Chat Completions needs only an address and a key.
extends: _openai-chat
description: Groq

vars:
  base_url: { env: GROQ_BASE_URL, default: "https://api.groq.com/openai/v1" }
  api_key: { env: GROQ_API_KEY, optional: false }

tests:
  request:
    given: { model: m, task: Say hello, vars: { api_key: key } }
    expect:
      url: https://api.groq.com/openai/v1/chat/completions
      headers: { authorization: Bearer key }
