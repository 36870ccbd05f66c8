"""Models that are reached over HTTP.

`sender` sends each request within the limits of `throttle`, and tries again as `retry` says.
`backend` has a dialect (`openai_chat`, `openai_responses`, `anthropic`) build the call from the
parameters that `negotiation` still allows, posts it through `transport`, and decides what an error
reply means.
"""
