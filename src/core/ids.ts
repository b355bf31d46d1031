import { v5 as uuidFrom } from 'uuid';

/** Ids derive from tokens under this, so it can never change. */
const TOKEN_SPACE = 'b6f1c1de-3d0a-4a57-9c1e-6d6e6d650001';

/** Callers' tokens and those that mnme makes up are kept apart, so that neither can take the other's id. */
export function idFromToken(kind: string, token: string): string {
  return uuidFrom(new TextEncoder().encode(`${kind}:${token}`), TOKEN_SPACE);
}

/** The id follows from the rollout and the unit, so Temporal itself refuses to start an operation twice. */
export function operationIdFor(rolloutId: string, { unit, attempt = 0 }: { unit: number; attempt?: number }): string {
  return idFromToken('rollout-unit', `${rolloutId} ${unit} ${attempt}`);
}
