extends: anthropic
unset: [errors.UNSUPPORTED]
rules:
  error: { fail: "The proxy says: {{event.error.message}}" }
  refusal: { fail: the proxy's filter said no }
errors:
  UNAVAILABLE: { when: { message: { contains: closed for the night } } }
  AUTH_FAILURE: { hint: ask the help desk for a key }

tests:
  own-wording:
    given: { model: claude-opus-5-5, task: hi }
    reply: 'data: {"type":"error","error":{"message":"Closed for the night"}}'
    expect: { error: UNAVAILABLE, message: "The proxy says: Closed" }
  own-refusal:
    given: { model: claude-opus-5-5, task: hi }
    reply: 'data: {"type":"message_delta","delta":{"stop_reason":"refusal"}}'
    expect: { error: PROVIDER_ERROR, message: filter said no }
  inherited-error:
    given: { model: claude-opus-5-5, task: hi }
    status: 400
    reply: '{"type":"error","error":{"type":"invalid_request_error","message":"Your credit balance is too low"}}'
    expect: { error: QUOTA_EXCEEDED }
