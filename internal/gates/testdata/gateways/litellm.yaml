# One upstream, offered three ways. Only the first keeps its users' authority apart.
general_settings:
  master_key: os.environ/LITELLM_KEY
mcp_servers:
  exchange:
    url: http://127.0.0.1:8643/mcp
    transport: http
    auth_type: oauth2_token_exchange
    token_exchange_endpoint: http://127.0.0.1:8644/token
    client_id: gateway
    client_secret: any
    audience: https://orders.example.com
  passthrough:
    url: http://127.0.0.1:8643/mcp
    transport: http
    auth_type: true_passthrough
  sharedkey:
    url: http://127.0.0.1:8643/mcp
    transport: http
    auth_type: bearer_token
    authentication_token: os.environ/ORDERS_KEY
