// Puts times in the viewer's zone. Each says which zone that is, also so that a repeated hour reads differently.

const clock = { hour: '2-digit', minute: '2-digit', hourCycle: 'h23', timeZoneName: 'short' };
const day = { month: 'short', day: 'numeric' };
const format = (options) => new Intl.DateTimeFormat(undefined, options);
const formats = {
  clock: format(clock),
  minutes: format({ ...day, ...clock }),
  seconds: format({ ...day, ...clock, second: '2-digit' }),
  years: format({ year: 'numeric', ...day, ...clock }),
};

export const viewerZone = formats.clock.resolvedOptions().timeZone;

export function localTime(stamp) {
  const time = new Date(stamp);
  const isFar = Math.abs(time - Date.now()) > 180 * 86400e3;
  return (isFar ? formats.years : time.getSeconds() ? formats.seconds : formats.minutes).format(time);
}

export function localize(page) {
  for (const time of page.querySelectorAll('time')) {
    if (time.matches('.relative, .fixed')) time.title = localTime(time.dateTime);
    else if (time.matches('.clock')) time.textContent = formats.clock.format(new Date(time.dateTime));
    else time.textContent = localTime(time.dateTime);
  }
  for (const tip of page.querySelectorAll('[data-at]')) {
    if (tip.localName === 'title') tip.prepend(`${localTime(tip.dataset.at)}: `);
    else tip.title = `${localTime(tip.dataset.at)}: ${tip.title}`;
  }
  for (const name of page.querySelectorAll('[data-zone]')) name.textContent = viewerZone;
  for (const own of page.querySelectorAll('[data-zone-name]')) own.hidden = own.dataset.zoneName === viewerZone;
}
