import { Store } from "../store";
import type { Key } from "./types";

const STORED = "dsec.key";

export interface Session {
  /** Kept in sessionStorage, which no other origin can read. */
  secret: string | null;
  /** Why the last session ended, if the user did not end it. */
  notice?: string;
}

export const session = new Store<Session>({ secret: sessionStorage.getItem(STORED) });

export function signIn(secret: string): void {
  sessionStorage.setItem(STORED, secret);
  session.set({ secret });
}

export function signOut(notice?: string): void {
  sessionStorage.removeItem(STORED);
  session.set({ secret: null, notice });
}

// The server enforces rights. These only keep the views from offering what it would refuse.
export const mayAct = (me: Key) => me.role !== "viewer";
export const mayAdminister = (me: Key) => me.role === "admin";
export const mayOperate = (me: Key) => mayAdminister(me) && me.project === "default";
