import { setHandler } from '@temporalio/workflow';
import { moveOnSignal } from '../app/messages.js';
import { hasFix } from './gates.js';

/**
 * Says whether a worker has asked this run to go on in a new one, on the newest queue. A worker of an earlier format
 * takes the signal and does nothing, so only the gate tells a replay that it was heard.
 */
export function hearMoveOn(): () => boolean {
  let isAsked = false;
  setHandler(moveOnSignal, () => void (isAsked ||= hasFix('move-on')), { description: 'Only a worker sends this' });
  return () => isAsked;
}
