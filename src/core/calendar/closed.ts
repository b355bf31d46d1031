/** Why the calendar does not let work begin. */
export interface Closed {
  why: string;
  /** Absent if it never will. */
  opensAt?: number;
  isFreeze?: boolean;
  /** What became of the opening that the drain aimed at, if it is gone. */
  missed?: 'window' | 'freeze';
}
