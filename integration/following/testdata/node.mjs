import { EventSource } from "eventsource";
import { follow } from "./follow.mjs";

follow(new EventSource(process.argv[2]), state => console.log(JSON.stringify(state)));
