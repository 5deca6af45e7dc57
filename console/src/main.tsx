import { render } from "preact";
import "./style/base.css";

render(<h1>dsec</h1>, document.getElementById("app") as HTMLElement);
