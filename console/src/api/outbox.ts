/** Sends items in order, one request at a time. What arrives meanwhile shares the next. */
export class Outbox<T> {
  private waiting: T[] = [];
  private busy = false;

  constructor(
    private readonly send: (items: T[]) => Promise<unknown>,
    private readonly failed: (error: unknown) => void,
  ) {}

  async add(...items: T[]): Promise<void> {
    this.waiting.push(...items);
    if (this.busy) return;
    this.busy = true;
    try {
      while (this.waiting.length > 0) await this.send(this.waiting.splice(0));
    } catch (error) {
      // Keys that follow lost ones would mean something else.
      this.waiting = [];
      this.failed(error);
    }
    this.busy = false;
  }
}
