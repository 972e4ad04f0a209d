-- For wrk: posts $BODY, and counts the replies that do and do not hold $ANSWER.
wrk.method = "POST"
wrk.body = os.getenv("BODY")
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer " .. os.getenv("RELAY_TOKEN")

local answer = os.getenv("ANSWER")
local only_thread
right, wrong = 0, 0

function setup(thread)
  only_thread = thread
end

function response(status, _, body)
  if status == 200 and body:find(answer, 1, true) then
    right = right + 1
  else
    wrong = wrong + 1
  end
end

function done(summary)
  local errors = summary.errors
  local failed = only_thread:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print(only_thread:get("right"), failed, summary.duration)
end
