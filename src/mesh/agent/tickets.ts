import { randomId } from '../protocol/signing.js';

export const TICKET_LIFE_MS = 10_000;
const NONCES_MAX = 4096;

/**
 * Makes a signed command good for one use, soon, at this process. A ticket bears the agent's own clock, so the hosts'
 * clocks need not agree, and a nonce has to be remembered only until its ticket has expired.
 */
export class Tickets {
  private readonly issuer = randomId();
  private readonly spent = new Map<string, number>();

  issue(now: number): string {
    return `${this.issuer}.${Math.floor(now)}`;
  }

  redeem(ticket: string, nonce: string, now: number): boolean {
    for (const [old, expiry] of this.spent) if (expiry < now) this.spent.delete(old);

    const [issuer, issuedAt] = ticket.split('.');
    const age = now - Number(issuedAt);
    const fresh = issuer === this.issuer && age >= 0 && age <= TICKET_LIFE_MS;
    if (!fresh || this.spent.has(nonce) || this.spent.size >= NONCES_MAX) return false;
    this.spent.set(nonce, now + TICKET_LIFE_MS);
    return true;
  }
}
