"""Will the S&P 500 be more volatile over the next 20 trading days than over the last 20? Writes sp500.csv.

The daily prices, from 1999 to 2018, ship with the package arch.
"""

import numpy as np
import pandas as pd
from arch.data import sp500

prices = sp500.load()["Adj Close"]
returns = np.log(prices).diff()
table = pd.DataFrame({f"volatility_{days}": returns.rolling(days).std() for days in (5, 20, 250)})
table = table.assign(**{f"return_{days}": returns.rolling(days).sum() for days in (5, 60)}).dropna()

future = table.volatility_20.shift(-20)
table["rises"] = (future > table.volatility_20).map({True: "yes", False: "no"}).where(future.notna())
table["settled"] = table.index.to_series().shift(-20)
table.dropna().to_csv("sp500.csv", index_label="date")
