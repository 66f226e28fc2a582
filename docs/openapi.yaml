openapi: 3.1.0
info:
  title: Lifeguard decision service
  version: "1"
  description: The routes of the `api` listener. integrations.md explains them.
servers:
  - url: http://127.0.0.1:8081
security:
  - {}
  - token: []
paths:
  /v1/check:
    post:
      operationId: check
      summary: Spend the cost if there is room
      requestBody: {$ref: "#/components/requestBodies/Call"}
      responses:
        "200": {$ref: "#/components/responses/Decided"}
        "429": {$ref: "#/components/responses/Decided"}
        "400": {$ref: "#/components/responses/BadCall"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/UnknownRule"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/StoreDown"}
  /v1/peek:
    post:
      operationId: peek
      summary: What check would answer, spending nothing
      requestBody: {$ref: "#/components/requestBodies/Call"}
      responses:
        "200": {$ref: "#/components/responses/Answered"}
        "400": {$ref: "#/components/responses/BadCall"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/UnknownRule"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/StoreDown"}
  /v1/charge:
    post:
      operationId: charge
      summary: Spend the cost whether or not there is room
      requestBody: {$ref: "#/components/requestBodies/Call"}
      responses:
        "200": {$ref: "#/components/responses/Answered"}
        "400": {$ref: "#/components/responses/BadCall"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/UnknownRule"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/StoreDown"}
  /v1/refund:
    post:
      operationId: refund
      summary: Give back a cost
      requestBody: {$ref: "#/components/requestBodies/Call"}
      responses:
        "200": {$ref: "#/components/responses/Answered"}
        "400": {$ref: "#/components/responses/BadCall"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/UnknownRule"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/StoreDown"}
  /v1/release:
    post:
      operationId: release
      summary: Free a slot of an in_flight rule
      requestBody: {$ref: "#/components/requestBodies/Call"}
      responses:
        "200": {$ref: "#/components/responses/Answered"}
        "400": {$ref: "#/components/responses/BadCall"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/UnknownRule"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/StoreDown"}
  /v1/auth:
    get:
      operationId: auth
      summary: Forward auth; apply the policy to the request that the headers describe
      description: Any method works. /v1/auth/PATH applies it to PATH, with its own method and host.
      security:
        - {}
        - proxyToken: []
      parameters:
        - {name: X-Forwarded-Method, in: header, schema: {type: string}}
        - {name: X-Forwarded-Uri, in: header, schema: {type: string}}
        - {name: X-Forwarded-Host, in: header, schema: {type: string}}
        - {name: X-Forwarded-For, in: header, schema: {type: string}}
        - {name: deny, in: query, schema: {type: string, enum: ["403"]}}
      responses:
        "200": {description: "Allowed, after any delay"}
        "429": {description: "Refused, with the gateway's body and headers"}
        "403": {description: "Refused, under deny=403"}
        "400": {$ref: "#/components/responses/BadCall"}
        "401": {$ref: "#/components/responses/NoToken"}
        "503": {$ref: "#/components/responses/StoreDown"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
    proxyToken: {type: apiKey, in: header, name: Lifeguard-Token}
  requestBodies:
    Call:
      required: true
      content:
        application/json:
          schema:
            oneOf:
              - $ref: "#/components/schemas/Check"
              - type: object
                required: [checks]
                additionalProperties: false
                properties:
                  checks:
                    description: All pass, or none spends
                    type: array
                    minItems: 1
                    maxItems: 64
                    items: {$ref: "#/components/schemas/Check"}
  responses:
    Decided:
      description: Allowed (200) or refused (429). The policy's `headers` choose the rate headers
      headers:
        Retry-After: {schema: {type: integer}, description: "Seconds, on a refusal that can pass"}
        X-RateLimit-Limit: {schema: {type: integer}}
        X-RateLimit-Remaining: {schema: {type: integer}}
        X-RateLimit-Reset: {schema: {type: integer}, description: Unix time}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Decision"}
    Answered:
      description: The state after the operation
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Decision"}
    BadCall:
      description: The message says what is wrong. Nothing was spent
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    NoToken:
      description: The token is missing or wrong
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    UnknownRule:
      description: The policy has no such rule
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    TooLarge:
      description: The body is over 1 MiB
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    StoreDown:
      description: "Redis is down, under on_failure: closed"
      headers:
        Retry-After: {schema: {type: integer}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
  schemas:
    Check:
      type: object
      required: [rule]
      additionalProperties: false
      properties:
        rule: {type: string}
        key:
          description: A list for a combination, absent for global, and the name for customer
          type: [string, integer, array, "null"]
          maxItems: 16
          items: {type: [string, integer]}
        cost: {type: integer, minimum: 0, maximum: 1000000000000, description: "Default: the rule's"}
        plan: {type: string}
        at: {type: integer, description: "For a refund: the `at` of the charge"}
        lease: {type: string, description: For a release}
    Decision:
      type: object
      required: [allowed, rule]
      additionalProperties: false
      properties:
        allowed: {type: boolean}
        rule: {type: [string, "null"], description: "Null, and no numbers, where no limit applies"}
        limit: {type: integer}
        remaining: {type: integer}
        retry_after_ms: {type: [integer, "null"], description: "0 when allowed, null for never"}
        reset_after_ms: {type: integer}
        delay_ms: {type: integer, description: Wait this long before going on}
        at: {type: integer, description: "The decision's time, in microseconds since 1970"}
        lease: {type: string, description: "From an in_flight rule, for the release"}
        results:
          description: One for each of `checks`, each judged alone
          type: array
          items: {$ref: "#/components/schemas/Decision"}
    Error:
      type: object
      required: [error, message]
      additionalProperties: false
      properties:
        error: {type: string}
        message: {type: string}
