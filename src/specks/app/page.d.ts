// The types of the page's scripts, for `npm run check`. It first generates api.d.ts from the server's schema.

import type { components, paths } from "../../../node_modules/.specks/api.js";

type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
type Path = keyof paths extends `/api/${infer Rest}` ? Rest : never;
type Operation<M extends Method, P extends Path> = paths[`/api/${P}`][Lowercase<M>];
/** The paths that take a method. */
type PathOf<M extends Method> = { [P in Path]: [Operation<M, P>] extends [never] ? never : P }[Path];
type Json<Message> = Message extends { content: { "application/json": infer Value } } ? Value : never;
type Query<Of> = Of extends { parameters: { query?: infer Value } } ? Value : never;
type Body<Of> = Of extends { requestBody?: never }
  ? undefined
  : Of extends { requestBody?: infer Sent }
    ? Json<Sent>
    : never;
type Answer<Of> = Of extends { responses: { 200: infer Message } } ? Json<Message> : never;

declare global {
  type Schema = components["schemas"];

  namespace Api {
    type Address = <P extends Path>(path: P, query?: Query<Operation<Method, P>>) => string;
    type Get = <P extends PathOf<"GET">>(
      path: P,
      query?: Query<Operation<"GET", P>>,
    ) => Promise<Answer<Operation<"GET", P>>>;
    type Send = <M extends Method, P extends PathOf<M>>(
      method: M,
      path: P,
      body?: Body<Operation<M, P>>,
      query?: Query<Operation<M, P>>,
      signal?: AbortSignal,
    ) => Promise<Answer<Operation<M, P>>>;
  }
}
