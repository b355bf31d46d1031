// One drain serves all. When a claim's nodes are empty, the claims that wait wholly inside them become its riders. The
// host does its own work, and then keeps each node marked until the last rider that needs it has placed its own mark.
import { pack, RANK, rankOf, updates, type Claim } from './claim.js';
import { addRider, markForReview, placeInLine, removeRider, type Ledger } from './ledger.js';
import { replyTo, type Reply, type Verdict } from './messages.js';

/** Returns whether it has any. A rider takes none, so nodes return however much work keeps arriving. */
export function takeRiders(ledger: Ledger, host: Claim, mayRide: (claim: Claim) => boolean = () => true): boolean {
  if (!host.shares || host.ridesOn) return false;
  const queued = [...host.nodes.keys()].flatMap((key) => ledger.queues.get(key) ?? []);
  for (const claim of new Set([...queued, ...(ledger.parked.get(host.id) ?? [])]))
    if (claim.shares && !claim.ridesOn && mayRide(claim) && liesInside(claim, host)) addRider(ledger, claim, host.id);
  return ledger.riders.has(host.id);
}

/** Urgent work that came while the host was at work would otherwise wait for a whole new drain. */
export function startLending(ledger: Ledger, host: Claim): void {
  if (!host.isLending && ledger.riders.has(host.id)) takeRiders(ledger, host, ({ priority }) => priority === 'urgent');
  host.isLending = true;
  ledger.hostsToReview.add(host.id);
}

/** Nothing if the claim is no rider, or can be one no longer. */
export function judgeRide(ledger: Ledger, rider: Claim): Verdict | undefined {
  const host = ledger.claims.get(rider.ridesOn ?? '');
  if (host?.standing !== 'running' || !liesInside(rider, host)) return undefined;
  const waiting: Verdict = { kind: 'waiting', wait: { for: 'ride', on: host.id } };
  if (!host.isLending) return waiting;

  const others = [...rider.nodes.keys()]
    .flatMap((key) => ledger.holders.get(key) ?? [])
    .filter((other) => other !== host);
  if (others.some(({ standing }) => standing === 'held')) return undefined;
  const ahead = [...rider.nodes.keys()].flatMap((key) => mustFollowOn(ledger, rider, key) ?? []);
  // Such a claim waits for the host to end, so to wait for it would be a deadlock.
  if (ahead.some(({ ridesOn }) => ridesOn !== host.id)) return undefined;
  return others.length + ahead.length > 0 ? waiting : { kind: 'granted' };
}

/** A rider may pass older work that only disturbs the same node, but not work that updates it or that may not be passed. */
function mustFollowOn({ queues }: Ledger, rider: Claim, key: string): Claim | undefined {
  const queue = queues.get(key) ?? [];
  const place = placeInLine(queue, rider);
  const [first] = queue;
  if (first && place > 0 && rankOf(first) < RANK.normal) return first;
  return updates(rider, key) ? queue.slice(0, place).findLast((other) => updates(other, key)) : undefined;
}

function liesInside(claim: Claim, host: Claim): boolean {
  return [...claim.nodes.keys()].every((key) => host.nodes.has(key));
}

/** A rider that waits for anything but its turn, such as the end of a pause, must not keep the nodes out of service. */
export function endRideUnlessDue(ledger: Ledger, claim: Claim, verdict: Verdict): void {
  if (!claim.ridesOn) return;
  const isDue = verdict.kind !== 'waiting' || verdict.wait.for === 'ride' || verdict.wait.for === 'slot';
  if (isDue && judgeRide(ledger, claim)) return;
  removeRider(ledger, claim);
  delete claim.ridesOn;
}

/** Has the riders of each host that has changed judged again, and returns those hosts. */
export function markRiders(ledger: Ledger): string[] {
  const hosts = [...ledger.hostsToReview];
  ledger.hostsToReview.clear();
  for (const host of hosts) markForReview(ledger, ledger.riders.get(host));
  return hosts;
}

/** Tells a lending host which nodes are still needed, if it has just asked or if it can give some back. */
export function lendingReply(ledger: Ledger, id: string, hasAsked: boolean): Reply[] {
  const host = ledger.claims.get(id);
  if (!host?.isLending) return [];
  const unmarked = [...(ledger.riders.get(id) ?? [])].filter(
    ({ standing, starting }) => standing === 'waiting' || starting,
  );
  const needed = new Set(unmarked.flatMap(({ nodes }) => [...nodes.keys()]));
  if (needed.size === host.nodes.size && !hasAsked) return [];
  return [replyTo(host, { kind: 'lending', nodes: pack([...needed].map((key) => [key, 0])) })];
}
