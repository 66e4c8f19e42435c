# Written from agentgateway's sources and examples. docs/gates.md says which build has run it.
config:
  adminAddr: 127.0.0.1:15000
  statsAddr: "off"
  readinessAddr: "off"
gateways:
  main: {bindAddress: 127.0.0.1, port: 3000}
routes:
  - gateways: [main]
    policies:
      jwtAuth:
        mode: strict
        providers:
          - issuer: http://127.0.0.1:8644
            audiences: [https://gateway.example.com]
            jwks: {url: "http://127.0.0.1:8644/jwks"}
          - issuer: http://127.0.0.1:8644/partner
            audiences: [https://gateway.example.com]
            jwks: {url: "http://127.0.0.1:8644/partner/jwks"}
    backends:
      - mcp:
          targets:
            - name: orders
              mcp: {host: "http://127.0.0.1:8643/mcp"}
              policies:
                backendAuth:
                  oauthTokenExchange:
                    host: 127.0.0.1:8644
                    path: /token
                    clientAuth: {clientId: gateway, clientSecret: any, method: clientSecretBasic}
                    audiences: [https://orders.example.com]
                    subjectToken: {source: {expression: jwt.rawToken.unredacted()}}
                    actorToken: {source: {header: {name: x-actor-token}}}
