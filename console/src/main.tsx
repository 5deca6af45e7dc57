import { render } from "preact";
import { session } from "./api/session";
import { useStore } from "./store";
import { Frame } from "./views/frame";
import { SignIn } from "./views/sign_in";
import "./style/base.css";
import "./style/frame.css";
import "./style/parts.css";
import "./style/charts.css";
import "./style/sandbox.css";

function Console() {
  const { secret, notice } = useStore(session);
  return secret ? <Frame key={secret} /> : <SignIn notice={notice} />;
}

render(<Console />, document.getElementById("app") as HTMLElement);
