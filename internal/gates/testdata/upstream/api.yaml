openapi: 3.1.0
info: {title: Notes, version: "1"}
servers:
  - url: https://api.notes.invalid/v1
paths:
  /me:
    get:
      operationId: get_me
      responses:
        "200":
          description: The caller
          content:
            application/json:
              schema:
                type: object
                required: [name, email]
                properties:
                  name: {type: string}
                  email: {type: string, format: email}
  /notes:
    get:
      operationId: list_notes
      responses:
        "200":
          description: The caller's notes
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Note"}}
    post:
      operationId: create_note
      requestBody: {$ref: "#/components/requestBodies/Draft"}
      responses:
        "201": {$ref: "#/components/responses/Note"}
  /notes/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer}}
    get:
      operationId: get_note
      responses:
        "200": {$ref: "#/components/responses/Note"}
    patch:
      operationId: update_note
      requestBody: {$ref: "#/components/requestBodies/Draft"}
      responses:
        "200": {$ref: "#/components/responses/Note"}
    delete:
      operationId: delete_note
      responses:
        "204": {description: It is gone}
components:
  requestBodies:
    Draft:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [text]
            properties:
              text: {type: string}
  responses:
    Note:
      description: One note
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Note"}
  schemas:
    Note:
      type: object
      required: [id, text, author, state, created]
      properties:
        id: {type: integer}
        text: {type: string}
        author: {type: string}
        state: {enum: [open, done]}
        created: {type: string, format: date-time}
        due: {type: [string, "null"], format: date}
