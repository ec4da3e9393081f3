"""The scikit-learn function that each regression metric equals."""

from sklearn import metrics as sk

import streammetrics as sm

ORACLES = {
    sm.MSE: sk.mean_squared_error,
    sm.RMSE: sk.root_mean_squared_error,
    sm.MAE: sk.mean_absolute_error,
    sm.RMSLE: sk.root_mean_squared_log_error,
    sm.MAPE: sk.mean_absolute_percentage_error,
    sm.R2: sk.r2_score,
    sm.ExplainedVariance: sk.explained_variance_score,
}
