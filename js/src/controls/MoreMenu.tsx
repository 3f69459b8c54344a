import { copy } from "../leaving";
import { type ControlProps, canRerun } from "../steering";
import { useOutcome } from "../useOutcome";
import { Menu } from "./Menu";
import { Speed } from "./Speed";

export function MoreMenu(props: ControlProps) {
  const { session, send } = props;
  const { reopen } = session.snapshot;
  const { outcome, reporting } = useOutcome();
  const copyLine = async () => {
    await copy(reopen);
    return `Copied ${reopen}`;
  };
  return (
    <Menu icon="more" hint="More">
      {(close) => (
        <>
          <Speed {...props} />
          <button
            type="button"
            title="Run the current graph on every device, and show the outcomes side by side"
            disabled={!canRerun(props)}
            onClick={() => {
              session.select({ showDevices: true });
              send({ name: "compare_devices" });
              close();
            }}
          >
            Try all devices
          </button>
          {reopen && (
            <>
              <button type="button" onClick={reporting(copyLine)}>
                Copy the line that reopens this
              </button>
              <small role="status">{outcome || reopen}</small>
            </>
          )}
        </>
      )}
    </Menu>
  );
}
