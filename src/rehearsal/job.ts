/** One job of a history. Times are in seconds, from any origin. */
export interface Job {
  submitS: number;
  durationS: number;
  gpus: number;
  limitS?: number;
}
